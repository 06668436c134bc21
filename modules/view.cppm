// The arguments and the result of a call.
module;
#include "core/api/status.hpp"
#include "core/contract/epilogue.hpp"
export module gemm:view;

export namespace gemm {
using gemm::Activation, gemm::Options, gemm::Popcount, gemm::Reduction, gemm::Scalar, gemm::Workspace;
using gemm::AnyMutableView, gemm::AnyView, gemm::Order, gemm::View;
using gemm::Code, gemm::Status;
using gemm::Epilogue, gemm::Position;
} // namespace gemm
