// A call that is captured into a CUDA graph, to replay it or to see what it launches.
module;
#include <cuda_runtime_api.h>

#include <vector>
export module harness:graph;
import :cases;
import :machine;

export namespace harness {

class Graph {
public:
  Graph(const Route& route, const Call& call) {
    must(cudaStreamBeginCapture(call.options.stream, cudaStreamCaptureModeGlobal));
    status_ = route.launch(call);
    must(cudaStreamEndCapture(call.options.stream, &graph_));
  }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() {
    if (executable_ != nullptr) cudaGraphExecDestroy(executable_);
    cudaGraphDestroy(graph_);
  }

  // Queues the call in this thread's stream, and returns what the capture did.
  Status replay() {
    if (executable_ == nullptr) must(cudaGraphInstantiate(&executable_, graph_));
    must(cudaGraphLaunch(executable_, stream()));
    return status_;
  }

  [[nodiscard]] const Status& status() const { return status_; }
  [[nodiscard]] cudaGraph_t handle() const { return graph_; }
  [[nodiscard]] bool allocates() const { return !nodes(cudaGraphNodeTypeMemAlloc).empty(); }

  // The number of blocks of each kernel.
  [[nodiscard]] std::vector<Index> grids() const {
    std::vector<Index> blocks;
    for (cudaGraphNode_t node : nodes(cudaGraphNodeTypeKernel)) {
      cudaKernelNodeParams launch{};
      must(cudaGraphKernelNodeGetParams(node, &launch));
      blocks.push_back(Index{launch.gridDim.x} * launch.gridDim.y * launch.gridDim.z);
    }
    return blocks;
  }

private:
  Status status_;
  cudaGraph_t graph_ = nullptr;
  cudaGraphExec_t executable_ = nullptr;

  [[nodiscard]] std::vector<cudaGraphNode_t> nodes(cudaGraphNodeType wanted) const {
    std::size_t count = 0;
    must(cudaGraphGetNodes(graph_, nullptr, &count));
    std::vector<cudaGraphNode_t> all(count);
    if (count != 0) must(cudaGraphGetNodes(graph_, all.data(), &count));
    std::erase_if(all, [&](cudaGraphNode_t node) {
      cudaGraphNodeType type{};
      must(cudaGraphNodeGetType(node, &type));
      return type != wanted;
    });
    return all;
  }
};

} // namespace harness
