// Configs, their rules and their plans.
module;
#include "core/api/valid.hpp"
export module gemm:config;

export namespace gemm {
using gemm::Arch, gemm::build_arch, gemm::Cluster, gemm::Config, gemm::Math, gemm::Operand, gemm::Schedule, gemm::Tile;
using gemm::BlockScales;
using gemm::Check, gemm::check, gemm::Rule;
using gemm::Loader, gemm::Plan, gemm::plan, gemm::Store;
using gemm::Valid, gemm::ValidAlignment, gemm::ValidCluster, gemm::ValidSchedule, gemm::ValidStages, gemm::ValidTile;
using gemm::WeightType;
} // namespace gemm
