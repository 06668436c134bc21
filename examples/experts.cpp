// The two products of a mixture-of-experts layer. The host never reads how many rows each expert has.
#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <iterator>
import gemm;
import support;

namespace {

constexpr int experts = 4;
constexpr int tokens = 5;
constexpr int rows = 2 * tokens; // each token goes to two experts
constexpr int width = 64;
constexpr int hidden_width = 96;

template <class T> gemm::HostMatrix<T> column(std::initializer_list<T> values) {
  gemm::HostMatrix<T> matrix(std::ssize(values), 1);
  std::ranges::copy(values, matrix.data());
  return matrix;
}

// What a router gives, with its rows sorted by expert.
struct Routing {
  gemm::AnyView ends;
  gemm::AnyView token_of_row;
  gemm::AnyView weight_of_row;
};

// `multiply` is matmul or reference. A token's result is the sum of its rows of `out`.
void layer(auto multiply, gemm::AnyView x, gemm::AnyView up, gemm::AnyView down, const Routing& routing,
           gemm::AnyMutableView hidden, gemm::AnyMutableView out) {
  require(multiply(x, up, hidden,
                   gemm::Options{.alpha = 0.25,
                                 .activation = gemm::Activation::swiglu,
                                 .groups = gemm::Groups::along_m,
                                 .ends = routing.ends,
                                 .gather = routing.token_of_row}));
  require(multiply(
      hidden, down, out,
      gemm::Options{.row_scale = routing.weight_of_row, .groups = gemm::Groups::along_m, .ends = routing.ends}));
}

} // namespace

int main() {
  require_gpu();
  const auto x = random_matrix(tokens, width);
  const auto up = random_matrix(width, 2 * hidden_width, gemm::Order::column_major, experts);
  const auto down = random_matrix(hidden_width, width, gemm::Order::column_major, experts);
  const auto ends = column<std::int32_t>({4, 4, 7, 10}); // the second expert has no token
  const auto token_of_row = column<std::int32_t>({0, 1, 3, 4, 0, 2, 4, 1, 2, 3});
  const auto weight_of_row = column<float>({0.75, 0.5, 0.125, 0.5, 0.25, 0.625, 0.5, 0.5, 0.375, 0.875});

  const gemm::DeviceMatrix device_x(x), device_up(up), device_down(down);
  const gemm::DeviceMatrix device_ends(ends), device_tokens(token_of_row);
  const gemm::DeviceMatrix device_weights(weight_of_row);
  gemm::DeviceMatrix<gemm::f16> device_hidden(rows, hidden_width), out(rows, width);
  layer([](const auto&... arguments) { return gemm::matmul(arguments...); }, device_x, device_up, device_down,
        {device_ends, device_tokens, device_weights}, device_hidden, out);

  gemm::HostMatrix<gemm::f16> hidden(rows, hidden_width), expected(rows, width);
  layer([](const auto&... arguments) { return gemm::reference(arguments...); }, x, up, down,
        {ends, token_of_row, weight_of_row}, hidden, expected);
  verify(to_host(out).view(), expected.view());
}
