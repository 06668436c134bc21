// Text for people: configs as C++, plans and matrices.
module;
#include "core/api/check.hpp"
#include "core/api/fields.hpp"
#include "core/api/options.hpp"

#include <ostream>
export module gemm:print;

namespace gemm::detail {

constexpr std::string crossed(Tile tile) { return text(tile.m, "x", tile.n, "x", tile.k); }

} // namespace gemm::detail

export namespace gemm {

using gemm::name;

// An initialiser to paste into a program.
constexpr std::string to_string(const Config& config) { return detail::initialiser(config); }

constexpr std::string to_string(const Plan& plan) {
  using detail::crossed, detail::text;
  const SharedMemoryMap& shared = plan.shared;
  const bool hopper = plan.math == Math::wgmma;
  // clang-format off
  return text(
      "policy     ", plan.arch, " ", plan.math, hopper ? text(" ", plan.schedule) : text(), ", loader ", plan.loader,
          ", store ", plan.store, plan.groups == Groups::none ? text() : text(", groups ", plan.groups),
          plan.gather ? ", gathered" : "",
          plan.block_scales == BlockScales::none ? text() : text(", scales ", plan.block_scales),
      "\ntypes      ", plan.a.type, " x ", detail::widens(plan) ? name(plan.weights) : name(plan.b.type), ", summed in ", plan.accumulator, ", into ", plan.d.type,
      "\ntile       ", crossed(plan.tile), ", warp ", crossed(plan.warp_tile), ", instruction ", crossed(plan.instruction),
          ", cluster ", plan.cluster.m, "x", plan.cluster.n,
      "\nthreads    ", plan.threads,
      "\nregisters  ", plan.registers, ", of which ", plan.accumulator_registers, " accumulate",
          hopper ? text("; producer ", plan.producer_registers) : text(),
      "\nstages     ", plan.stages, " of ", shared.stage_bytes, " bytes (A ", shared.a_bytes, "), swizzle A ",
          plan.a_swizzle_bytes, " B ", plan.b_swizzle_bytes,
      "\nshared     ", shared.total_bytes, " bytes: stages at 0, staging at ", shared.staging_offset,
          hopper ? text(", barriers at ", shared.barrier_offset) : text());
  // clang-format on
}

inline std::ostream& operator<<(std::ostream& out, const Config& config) { return out << to_string(config); }
inline std::ostream& operator<<(std::ostream& out, const Plan& plan) { return out << to_string(plan); }

// One row a line, and an empty line between batches. The view must be of host memory.
template <class T> std::ostream& operator<<(std::ostream& out, const View<T>& view) {
  if (view.memory == detail::Memory::device) return out << view.rows << " x " << view.columns << " in device memory\n";
  for (std::int64_t batch = 0; batch < view.batches; ++batch) {
    if (batch > 0) out << '\n';
    for (std::int64_t row = 0; row < view.rows; ++row) {
      for (std::int64_t column = 0; column < view.columns; ++column) {
        if (column > 0) out << ' ';
        const auto& element = view(row, column, batch);
        if constexpr (detail::IsComplex<T>)
          out << '(' << element.real << ',' << (view.conjugate ? -element.imag : element.imag) << ')';
        else out << +element;
      }
      out << '\n';
    }
  }
  return out;
}

} // namespace gemm
