// The arguments and the result of a call.
module;
#include "core/api/functor.hpp"
#include "core/api/options.hpp"
#include "core/api/status.hpp"
export module gemm:view;

export namespace gemm {
using gemm::Activation, gemm::Groups, gemm::Options, gemm::Popcount, gemm::Reduction, gemm::Scalar, gemm::Workspace;
using gemm::AnyMutableView, gemm::AnyView, gemm::Order, gemm::pointer_array, gemm::View;
using gemm::Code, gemm::Status;
using gemm::Epilogue, gemm::Position;
} // namespace gemm
