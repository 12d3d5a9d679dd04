// A block's boxes, one per thread, against 32 others. Few pairs are near, so those are found in
// float and queued, and their overlaps then run on full warps.
#pragma once

#include "kernels_common/lidar/boxes.h"
#include "kernels_cuda/runtime.cuh"

namespace percept::cuda {

using RoughBox = dispatch::Box<float>;

struct Box {
  dispatch::Box<double> exact;
  RoughBox rough;

  __device__ __forceinline__ static Box of(const dispatch::Box<double>& exact) {
    return {exact, dispatch::rough(exact)};
  }
};

inline constexpr int kPairThreads = 128;

// Lives in shared memory.
struct BoxPairs {
  RoughBox own[kPairThreads], others[kWarp];
  std::uint16_t queue[kPairThreads * kWarp];
  int queued;

  // Returns a bit for each of the others that may be near this thread's box. Only the first warp's
  // `other` counts.
  __device__ __forceinline__ unsigned load(const RoughBox& box, const RoughBox& other) {
    own[threadIdx.x] = box;
    if (threadIdx.x < kWarp) others[threadIdx.x] = other;
    if (threadIdx.x == 0) queued = 0;
    __syncthreads();
    unsigned near = 0;
#pragma unroll
    for (int i = 0; i < kWarp; ++i) near |= unsigned{box.is_near(others[i])} << i;
    return near;
  }

  // Calls body(thread, other), on any thread, for the pairs that each thread names.
  template <class Body>
  __device__ __forceinline__ void for_each(unsigned pairs, const Body& body) {
    for (int at = atomicAdd(&queued, __popc(pairs)); pairs != 0; pairs &= pairs - 1) {
      queue[at++] = threadIdx.x * kWarp + __ffs(pairs) - 1;
    }
    __syncthreads();
    for (int i = threadIdx.x; i < queued; i += kPairThreads)
      body(queue[i] / kWarp, queue[i] % kWarp);
  }
};

// Past the end, a box that is near nothing.
__device__ __forceinline__ RoughBox rough_at(const Box* boxes, std::int64_t index,
                                             std::int64_t count) {
  return index < count ? boxes[index].rough : RoughBox{NAN, 0, 0, 0, 0, 0, 0};
}

}  // namespace percept::cuda
