#include "graph_scratch.hpp"

#include <unordered_set>
#include <vector>

namespace gemm::detail {
namespace {

// The captures whose graphs still exist. A capture that spans several GPUs has an entry for each one's pool.
struct LiveCaptures {
  using Key = std::pair<unsigned long long, ScratchPool*>;
  std::mutex mutex; // never held during a CUDA call, since CUDA's own thread takes it in forget()
  std::map<Key, std::shared_ptr<GraphScratch>> scratch;

  // Never destroyed, since a graph may be destroyed while the program exits.
  static LiveCaptures& all() {
    static auto* const captures = new LiveCaptures;
    return *captures;
  }

  // The destructor of a user object, which may not call CUDA. It owns `key`.
  static void forget(void* key) {
    const std::unique_ptr<Key> owned(static_cast<Key*>(key));
    const std::scoped_lock lock(all().mutex);
    all().scratch.erase(*owned);
  }
};

// Has CUDA forget the capture once the graph, its clones and its instances are destroyed and none is running.
Status forget_with(cudaGraph_t graph, LiveCaptures::Key key) {
  auto* const owned_key = new LiveCaptures::Key(key);
  cudaUserObject_t object = nullptr;
  cudaError_t error = cudaUserObjectCreate(&object, owned_key, LiveCaptures::forget, 1, cudaUserObjectNoDestructorSync);
  if (error == cudaSuccess) {
    error = cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove);
    if (error != cudaSuccess) cudaUserObjectRelease(object, 1);
  } else {
    delete owned_key;
  }
  return status_of(error, "giving scratch memory to the graph");
}

Status dependencies_of(cudaGraphNode_t node, std::vector<cudaGraphNode_t>& nodes) {
  std::size_t count = 0;
  GEMM_TRY(status_of(cudaGraphNodeGetDependencies(node, nullptr, nullptr, &count), "reading the graph"));
  nodes.resize(count);
  if (count == 0) return {};
  std::vector<cudaGraphEdgeData> edges(count); // CUDA refuses to list a dependent launch's edge without its data
  return status_of(cudaGraphNodeGetDependencies(node, nodes.data(), edges.data(), &count), "reading the graph");
}

// The nearest of the nodes that `capture` will follow, directly or not, that is `wanted`; null if there is none.
Status find_earlier_node(const Capture& capture, auto wanted, cudaGraphNode_t& found) {
  std::vector<cudaGraphNode_t> queue(capture.last_nodes.begin(), capture.last_nodes.end());
  std::unordered_set<cudaGraphNode_t> seen(queue.begin(), queue.end());
  std::vector<cudaGraphNode_t> earlier;
  for (std::size_t next = 0; next < queue.size(); ++next) {
    found = queue[next];
    if (wanted(found)) return {};
    GEMM_TRY(dependencies_of(found, earlier));
    for (cudaGraphNode_t node : earlier)
      if (seen.insert(node).second) queue.push_back(node);
  }
  found = nullptr;
  return {};
}

} // namespace

Status capture_of(cudaStream_t stream, Capture& capture) {
  const cudaGraphNode_t* nodes = nullptr;
  const cudaGraphEdgeData* edges = nullptr; // unused, but CUDA refuses to leave them out if they have data
  std::size_t count = 0;
  GEMM_TRY(
      status_of(cudaStreamGetCaptureInfo(stream, &capture.status, &capture.id, &capture.graph, &nodes, &edges, &count),
                "asking whether the stream is being captured"));
  if (capture.status == cudaStreamCaptureStatusActive) capture.last_nodes = {nodes, count};
  return {};
}

Status GraphScratch::of(const Capture& capture, ScratchPool& pool, std::shared_ptr<GraphScratch>& scratch) {
  LiveCaptures& live = LiveCaptures::all();
  const LiveCaptures::Key key(capture.id, &pool);
  std::unique_lock lock(live.mutex);
  if (!live.scratch.contains(key)) {
    lock.unlock();
    GEMM_TRY(forget_with(capture.graph, key));
    lock.lock();
    live.scratch.emplace(key, std::make_shared<GraphScratch>(pool)); // unless another thread was faster
  }
  scratch = live.scratch.at(key);
  return {};
}

Status GraphScratch::borrow(const Capture& capture, std::size_t bytes, ScratchBuffer*& buffer) {
  const std::scoped_lock lock(mutex_);
  const auto frees_enough = [&](cudaGraphNode_t node) {
    const auto entry = free_after_.find(node);
    return entry != free_after_.end() && entry->second->bytes >= bytes;
  };
  cudaGraphNode_t node = nullptr;
  GEMM_TRY(find_earlier_node(capture, frees_enough, node));
  if (node != nullptr) {
    buffer = free_after_.extract(node).mapped(); // a branch that forks from the same node cannot have it too
    return {};
  }
  GEMM_TRY(pool_.take(bytes, buffers_));
  buffer = &buffers_.back();
  return {};
}

void GraphScratch::give_back(ScratchBuffer& buffer, cudaStream_t stream) {
  const std::scoped_lock lock(mutex_);
  // A call ends in one kernel. After one that failed this may not hold, and its buffer is then not used again.
  if (Capture capture; capture_of(stream, capture).ok() && capture.last_nodes.size() == 1)
    free_after_.emplace(capture.last_nodes.front(), &buffer);
}

} // namespace gemm::detail
