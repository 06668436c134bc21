// A warp-level multiply in a kernel of your own. For each query it finds the key with the largest dot product,
// and the products never leave shared memory.
#include <gemm/warp.cuh>

#include <cstdio>

constexpr int count = 16; // of queries, and of keys
constexpr int depth = 64;

struct Search {
  alignas(32) gemm::f16 queries[count][depth];
  alignas(32) gemm::f16 keys[count][depth];
  int best_key[count];
};

__global__ void find_best_keys(Search* search) {
  gemm::WarpMultiply<gemm::f16, count, count, 16, gemm::Order::row_major, gemm::Order::column_major> multiply;
  for (int k = 0; k < depth; k += 16) multiply.multiply_add(&search->queries[0][k], depth, &search->keys[0][k], depth);
  __shared__ __align__(32) float products[count][count];
  multiply.store(&products[0][0], count);
  __syncwarp();

  const unsigned query = threadIdx.x;
  if (query >= count) return;
  int best = 0;
  for (int key = 1; key < count; ++key)
    if (products[query][key] > products[query][best]) best = key;
  search->best_key[query] = best;
}

int main() {
  int gpus = 0;
  if (cudaGetDeviceCount(&gpus) != cudaSuccess || gpus == 0) {
    std::fputs("there is no GPU\n", stderr);
    return 77;
  }

  // Each key is 1 in a place of its own, and each query in the place of one key.
  const auto wanted_key = [](int query) { return (5 * query + 3) % count; };
  Search search{};
  for (int i = 0; i < count; ++i) {
    search.keys[i][i * depth / count] = 1;
    search.queries[i][wanted_key(i) * depth / count] = 1;
  }

  Search* on_device = nullptr;
  cudaMalloc(&on_device, sizeof search);
  cudaMemcpy(on_device, &search, sizeof search, cudaMemcpyHostToDevice);
  find_best_keys<<<1, 32>>>(on_device);
  cudaMemcpy(&search, on_device, sizeof search, cudaMemcpyDeviceToHost);
  cudaFree(on_device);
  if (const cudaError_t error = cudaGetLastError(); error != cudaSuccess) {
    std::fprintf(stderr, "%s\n", cudaGetErrorString(error));
    return 1;
  }

  int right = 0;
  for (int query = 0; query < count; ++query) right += search.best_key[query] == wanted_key(query) ? 1 : 0;
  std::printf("%d of %d queries found their key.\n", right, count);
  return right == count ? 0 : 1;
}
