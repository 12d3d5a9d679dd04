// Hopper's products by four warps at once, and the barriers between those warps and the ones that
// feed them. All of this may only be reached under kWarpgroups.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels_cuda/ptx.cuh"

namespace percept::cuda {

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
inline constexpr bool kWarpgroups = true;
#else
inline constexpr bool kWarpgroups = false;
#endif

inline constexpr int kWarpgroup = 128;

// Among the threads of one warpgroup. Each that does so has its own number, from 1 on.
template <int Number>
__device__ __forceinline__ void sync_warpgroup() {
  asm volatile("bar.sync %0, %1;" ::"n"(Number), "n"(kWarpgroup) : "memory");
}

// In shared memory. A round ends with its last arrival; those who wait need not arrive.
class Barrier {
 public:
  __device__ __forceinline__ void start(int arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address()), "r"(arrivals) : "memory");
  }

  __device__ __forceinline__ void arrive() {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(address()) : "memory");
  }

  // Arrives later, when all of this thread's copy_async() so far have landed.
  __device__ __forceinline__ void arrive_after_copies() {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(address()) : "memory");
  }

  // For the end of the latest round of this parity. That before the first, an odd one, has ended.
  __device__ __forceinline__ void await(unsigned parity) {
    for (unsigned ended = 0; ended == 0;) {
      asm volatile(
          "{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
          : "=r"(ended)
          : "r"(address()), "r"(parity)
          : "memory");
    }
  }

 private:
  __device__ __forceinline__ unsigned address() const { return shared_address(&state_); }

  std::uint64_t state_;
};

// In shared memory: the right-hand side of a product, with a row for each of its columns. The
// swizzle is the one that the tensor cores undo.
struct alignas(1024) Panel {
  static constexpr int kRows = 64, kVectors = 8, kSteps = 4;

  __device__ __forceinline__ uint4* at(int row, int vector) {
    return &vectors[row][vector ^ row % kVectors];
  }

  uint4 vectors[kRows][kVectors];
};

// A warp's 16 x 64 sums. Lane 4g + t has [e][i] = (g + 8 * (i / 2), 8e + 2t + i % 2).
using PanelSums = float[Panel::kRows / 8][4];

#define PERCEPT_FOUR(use, e) use(sums[e][0]), use(sums[e][1]), use(sums[e][2]), use(sums[e][3])
#define PERCEPT_SUMS(use)                                                                 \
  PERCEPT_FOUR(use, 0), PERCEPT_FOUR(use, 1), PERCEPT_FOUR(use, 2), PERCEPT_FOUR(use, 3), \
      PERCEPT_FOUR(use, 4), PERCEPT_FOUR(use, 5), PERCEPT_FOUR(use, 6), PERCEPT_FOUR(use, 7)
#define PERCEPT_STEP(types, adds, use)                                                          \
  asm volatile(                                                                                 \
      "wgmma.mma_async.sync.aligned.m64n64k16.f32." types                                       \
      " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, " \
      "%19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "                      \
      "{%32, %33, %34, %35}, %36, " adds ", 1, 1, 0;"                                           \
      : PERCEPT_SUMS(use)                                                                       \
      : "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]), "l"(descriptor))
#define PERCEPT_ANY_STEP(types)     \
  if (step == 0)                    \
    PERCEPT_STEP(types, "0", "=f"); \
  else                              \
    PERCEPT_STEP(types, "1", "+f")

// Products read shared memory by a way of their own. This orders them after what a thread has seen.
__device__ __forceinline__ void show_to_products() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Starts sums = left * right, by a whole warpgroup. A step of `left` is as for mma().
template <class T, int Panels>
__device__ __forceinline__ void start_product(
    PanelSums& sums, const std::uint32_t (&left)[Panels * Panel::kSteps][4],
    const Panel (&right)[Panels]) {
  // A descriptor counts vectors. This is the swizzle, and 64 of them from eight rows to the next.
  constexpr std::uint64_t kLayout = 1ULL << 62 | 64ULL << 32;
  const unsigned first = __shfl_sync(~0U, (shared_address(right) & 0x3ffff) / sizeof(uint4), 0);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
  for (int step = 0; step < Panels * Panel::kSteps; ++step) {
    const auto& words = left[step];
    const unsigned vector =
        step / Panel::kSteps * Panel::kRows * Panel::kVectors + step % Panel::kSteps * 2;
    const std::uint64_t descriptor = kLayout | (first + vector);
    if constexpr (std::is_same_v<T, __half>) {
      PERCEPT_ANY_STEP("f16.f16");
    } else {
      PERCEPT_ANY_STEP("bf16.bf16");
    }
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void await_product(PanelSums& sums) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" : PERCEPT_SUMS("+f")::"memory");
}

#undef PERCEPT_ANY_STEP
#undef PERCEPT_STEP
#undef PERCEPT_SUMS
#undef PERCEPT_FOUR

}  // namespace percept::cuda
