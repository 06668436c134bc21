// A bad Config is a question that can be asked, while compiling or while running. This needs no GPU.
#include <iostream>
import gemm;

constexpr gemm::Config with_stages(int stages) {
  return {.arch = gemm::Arch::sm90,
          .a = {gemm::Type::f16, gemm::Order::row_major},
          .b = {gemm::Type::f16, gemm::Order::column_major},
          .d = {gemm::Type::f16, gemm::Order::row_major},
          .tile = {128, 256, 64},
          .stages = stages};
}

// gemm::run<with_stages(9)> would not compile, and its error would be the message that main prints.
static_assert(!gemm::Valid<with_stages(9)>);
static_assert(gemm::ValidTile<with_stages(9)> && !gemm::ValidStages<with_stages(9)>);

int main() {
  const gemm::Check verdict = gemm::check(with_stages(9));
  std::cout << verdict.message() << '\n';
  const gemm::Config mended = with_stages(verdict.fitting_stages);
  std::cout << mended << '\n';
  return verdict.rule == gemm::Rule::shared_memory && gemm::check(mended).ok() ? 0 : 1;
}
