// A case with its data: one set of values on the host and on the GPU, ready to launch and to judge.
module;
#include <cstddef>
#include <list>
#include <optional>
#include <string>
#include <vector>
export module harness:trial;
import :cases;
import :machine;
import :tensor;

export namespace harness {

// gemm::reference on host memory, spread over the cores.
Status oracle(const Call& call, bool own_epilogue);

// The random values of A or B.
Spread operand_spread(const Case& test, Type type, Values values);

// Those of gradient_at, which reach past the limits of a clamped activation.
Spread saved_spread(const Case& test, Values values);

// The case's alpha, times a power of two that keeps the results within a narrow output type.
c64 fitted_alpha(const Case& test, Values values);

// One bound for all of D, from the largest values that the case can have.
Tolerance worst_case_tolerance(const Case& test, Values values);

// The same, or a much tighter bound for each element if the product is gated. `call` is the case in host memory, with
// the expected result in its D.
Tolerance tolerance(const Case& test, Values values, const Call& call);

// For pre_activation, the sums, amax or D's scales, whose elements are of `type`.
Tolerance tolerance_beside_d(const Case& test, Values values, AnyMutableView Options::* output, Type type);

// A case's A, B and D without memory, for choose() and candidates().
Call outline(const Case& test);

class Trial {
public:
  // `test` must outlive the Trial.
  Trial(const Case& test, Values values);

  // The command that repeats the case, and its description.
  [[nodiscard]] const std::string& line() const { return line_; }
  [[nodiscard]] const Call& call() const { return device_; }

  // Launches the case as often as it asks, and says what is wrong, if anything.
  [[nodiscard]] std::string run();
  // For a test that launches call() itself.
  [[nodiscard]] std::string judge();
  // The bits of D's elements, row by row.
  [[nodiscard]] Bytes result() const;

private:
  const Case& test_;
  Values values_;
  std::string line_;
  std::list<Tensor> tensors_;
  Tensor* d_ = nullptr;
  struct Output {
    const char* label;
    AnyMutableView Options::* member;
    Tensor* tensor;
  };
  std::vector<Output> beside_d_;
  Tensor* workspace_ = nullptr;
  std::optional<Buffer> packed_;
  Status packing_;
  Call host_;
  Call device_;

  Tensor& add(const Layout& layout, Index rows, Index columns, Index batches = 1, std::byte junk = poison);
  Tensor& add_like_d(const Layout& layout);
  AnyMutableView on_device(const Layout& layout, const AnyMutableView& view);
  void add_operands();
  void add_operand(AnyView Call::* member, const Layout& layout, const Formula& formula, int salt, std::byte junk);
  void add_weights();
  void plant_nans(const AnyMutableView& operand) const;
  void add_indices(AnyView Options::* member, const Formula& formula);
  void add_groups();
  void add_block_scales();
  void add_c();
  void add_residual();
  void add_training();
  void add_term(AnyView Options::* member, const Term& term, const Formula& formula = {});
  void add_scalar(Scalar Options::* member, c64 value);
  void add_workspace();
  void fill_in(const AnyMutableView& view, const Formula& formula, Spread spread, int salt) const;
  [[nodiscard]] Status launch() const;
  [[nodiscard]] Bytes download_beside_d() const;
  [[nodiscard]] std::string judge_refusal(const Status& status) const;
};

} // namespace harness
