// One sound kernel, and one for each fault that inspect_kernels.py looks for. None of them ever runs.
struct Sound {
  static constexpr bool loads = true, multiplies = true, interrupts = false, indexes = false, clamps = false;
};
struct NoLoads : Sound {
  static constexpr bool loads = false;
};
struct NoWgmma : Sound {
  static constexpr bool multiplies = false;
};
struct Serialised : Sound {
  static constexpr bool interrupts = true;
};
struct Stack : Sound {
  static constexpr bool indexes = true;
};
struct Clamp : Sound {
  static constexpr bool clamps = true;
};

template <class Kind> __global__ void hopper_kernel(float* data, unsigned long long descriptor, int index) {
  if (Kind::loads) asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(index), "l"(data));
  if (Kind::indexes) {
    float local[64];
    for (int i = 0; i < 64; ++i) local[i] = data[i];
    data[0] = local[index];
  }
  if (Kind::clamps) {
    int clamped = index - static_cast<int>(threadIdx.x);
    asm("min.s32 %0, %0, 128; max.s32 %0, %0, 0;" : "+r"(clamped));
    if (clamped == 128) data[1] = data[2];
  }
  if (!Kind::multiplies) return;
  float sums[4] = {};
  asm volatile("wgmma.fence.sync.aligned;");
  for (int step = 0; step < 4; ++step) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "l"(descriptor));
    if (Kind::interrupts) sums[0] += data[step]; // touches an accumulator while its group is open
  }
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]));
  for (int i = 0; i < 4; ++i) data[i] = sums[i];
}

template __global__ void hopper_kernel<Sound>(float*, unsigned long long, int);
template __global__ void hopper_kernel<NoLoads>(float*, unsigned long long, int);
template __global__ void hopper_kernel<NoWgmma>(float*, unsigned long long, int);
template __global__ void hopper_kernel<Serialised>(float*, unsigned long long, int);
template __global__ void hopper_kernel<Stack>(float*, unsigned long long, int);
template __global__ void hopper_kernel<Clamp>(float*, unsigned long long, int);
