// The power that the GPU draws, from NVML's counter of the energy that it has used.
module;
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <array>
#include <chrono>
#include <functional>
#include <optional>
#include <stop_token>
#include <thread>
#include <vector>
export module bench.energy;

namespace bench {

// NVML comes with the driver, so it is loaded at run time: the program must also start where there is none.
class EnergyCounter {
public:
  EnergyCounter() {
    if (library_ == nullptr) return;
    const auto start = find<int()>("nvmlInit_v2");
    const auto find_gpu = find<int(const char*, void**)>("nvmlDeviceGetHandleByPciBusId_v2");
    std::array<char, 32> bus_id{};
    if (start != nullptr && find_gpu != nullptr && start() == 0 &&
        cudaDeviceGetPCIBusId(bus_id.data(), bus_id.size(), 0) == cudaSuccess && find_gpu(bus_id.data(), &gpu_) == 0)
      read_ = find<Read>("nvmlDeviceGetTotalEnergyConsumption");
  }

  [[nodiscard]] std::optional<unsigned long long> millijoules() const {
    unsigned long long total = 0;
    return read_ != nullptr && read_(gpu_, &total) == 0 ? std::optional(total) : std::nullopt;
  }

private:
  using Read = int(void*, unsigned long long*); // NVML's functions return 0 for success

  void* library_ = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  void* gpu_ = nullptr;
  Read* read_ = nullptr;

  template <class Function> Function* find(const char* name) const {
    return reinterpret_cast<Function*>(dlsym(library_, name));
  }
};

// Loading NVML takes a while, so the first call should come before anything is timed.
//
// The counter moves only about ten times a second, which would put a reading at each end of half a second off by up
// to a fifth. So a thread notes when it moves, and the power is taken between the first move and the last.
export std::optional<double> mean_watts_during(const std::function<void()>& work) {
  using namespace std::chrono_literals;
  struct Move {
    std::chrono::steady_clock::time_point time;
    unsigned long long millijoules;
  };
  static const EnergyCounter counter;
  std::vector<Move> moves;
  {
    const std::jthread watcher([&](const std::stop_token& stop) {
      for (auto last = counter.millijoules(); last && !stop.stop_requested();) {
        std::this_thread::sleep_for(500us);
        const auto total = counter.millijoules();
        if (total > last) moves.push_back({std::chrono::steady_clock::now(), *total});
        last = total;
      }
    });
    work();
  }
  if (moves.size() < 2) return {};
  const std::chrono::duration<double, std::milli> span = moves.back().time - moves.front().time;
  return static_cast<double>(moves.back().millijoules - moves.front().millijoules) / span.count();
}

} // namespace bench
