// Greedy suppression on CUDA, a batch of boxes at a time, so that memory follows their number.
//
// A batch first meets the boxes kept so far, and then itself, which leaves a bit for each better
// box that would suppress one. A single block walks those bits and appends the survivors.
#include "dispatch/arithmetic.h"
#include "kernels_cuda/lidar/box_pairs.cuh"
#include "kernels_cuda/storage.cuh"

namespace percept::cuda {
namespace {

using dispatch::ceil_div;
using dispatch::nms_stub;

constexpr int kBatch = 4096, kWalkers = kWarp * kWarp;

struct Params : dispatch::NmsArgs {
  float rough_threshold;
  Box *sorted, *kept_boxes;
  unsigned* rivals;  // [kBatch / 32, kBatch]: word w of a box stands for the batch's w-th 32
  int* lost;         // by sorted place: to an earlier batch, or by being spare
  int first, size;   // of the batch
  Extent tiles_down;

  __device__ std::int64_t& total() const { return kept[count()]; }
};

__global__ void __launch_bounds__(kPairThreads) prepare_kernel(const __grid_constant__ Params p) {
  const std::int64_t place = global_thread();
  if (place == 0) p.total() = 0;
  if (place >= p.count()) return;
  p.sorted[place] = Box::of(p.box(p.order[place], ReadElement<double>{}));
  p.lost[place] = p.is_spare(p.order[place], ReadElement<double>{}), p.kept[place] = -1;
}

// These two take the pair as rough boxes, and read the exact ones only where they must.
__device__ __forceinline__ bool overlaps(const Params& p, const RoughBox& rough_a,
                                         const RoughBox& rough_b, const dispatch::Box<double>& a,
                                         const dispatch::Box<double>& b) {
  const dispatch::RoughIou iou(rough_a, rough_b, float(b.x - a.x), float(b.y - a.y));
  const float lead = iou.value - p.rough_threshold;
  return fabs(lead) > iou.error ? lead > 0 : a.is_near(b) && p.exceeds(iou_of(a, b));
}

__device__ __forceinline__ bool is_within_radius(const Params& p, RoughBox rough_a,
                                                 RoughBox rough_b, const dispatch::Box<double>& a,
                                                 const dispatch::Box<double>& b) {
  // Narrower than the exact circles by as much as the rough ones are wider.
  rough_a.reach = p.rough_threshold - rough_a.reach,
  rough_b.reach = p.rough_threshold - rough_b.reach;
  const bool is_sure = p.rough_threshold < 1e9F && rough_a.reach + rough_b.reach > 0;
  return (is_sure && rough_a.is_near(rough_b)) || a.is_near(b);
}

template <bool Earlier>
__global__ void __launch_bounds__(kPairThreads) rivals_kernel(const __grid_constant__ Params p) {
  unsigned word = blockIdx.x;
  const int top = p.tiles_down.peel(word) * kPairThreads, row = top + threadIdx.x,
            left = word * kWarp;
  const std::int64_t others = Earlier ? p.total() : min(top + kPairThreads, p.size);
  if (left >= others) return;
  __shared__ BoxPairs pairs;
  __shared__ unsigned found[kPairThreads];
  found[threadIdx.x] = 0;
  const Box *batch = p.sorted + p.first, *better = Earlier ? p.kept_boxes : batch;
  unsigned near = pairs.load(rough_at(batch, row, p.size),
                             rough_at(better, left + threadIdx.x % kWarp, others));
  if (!Earlier && row - left < kWarp) near &= row > left ? (1U << (row - left)) - 1 : 0;
  for (unsigned rest = p.labels != nullptr ? near : 0; rest != 0; rest &= rest - 1) {
    const int other = left + __ffs(rest) - 1;
    const std::int64_t index = Earlier ? p.kept[other] : p.order[p.first + other];
    if (p.labels[index] != p.labels[p.order[p.first + row]]) near ^= rest & -rest;
  }
  if (p.has_boxes()) {
    pairs.for_each(near, [&](int thread, int other) {
      if (overlaps(p, pairs.own[thread], pairs.others[other], batch[top + thread].exact,
                   better[left + other].exact))
        atomicOr(found + thread, 1U << other);
    });
    __syncthreads();
    near = found[threadIdx.x];
  } else {
    for (unsigned rest = near; rest != 0; rest &= rest - 1) {
      const int other = __ffs(rest) - 1;
      if (!is_within_radius(p, pairs.own[threadIdx.x], pairs.others[other], batch[row].exact,
                            better[left + other].exact))
        near ^= rest & -rest;
    }
  }
  if (!Earlier) p.rivals[word * kBatch + row] = near;
  if (Earlier && near != 0) p.lost[p.first + row] = 1;
}

// Of a warp's boxes. The first is right at once, and each round makes at least one more right.
__device__ __forceinline__ unsigned survivors(bool lost, unsigned rivals) {
  for (unsigned alive = 0;;) {
    const unsigned next = __ballot_sync(kAllLanes, !lost && (rivals & alive) == 0);
    if (next == alive) return alive;
    alive = next;
  }
}

__global__ void __launch_bounds__(kWalkers) walk_kernel(const __grid_constant__ Params p) {
  __shared__ unsigned alive[kBatch / kWarp];
  const int lane = threadIdx.x % kWarp, warp = warp_in_block();
  std::int64_t total = p.total();
  for (int top = 0; top < p.size; top += kWalkers) {
    const int row = top + threadIdx.x, settled = top / kWarp;
    const bool exists = row < p.size;
    unsigned beaten = !exists || p.lost[p.first + row], rivals[kWarp];
#pragma unroll 16
    for (int word = 0; word < settled; ++word)
      beaten |= exists ? p.rivals[word * kBatch + row] & alive[word] : 0;
#pragma unroll
    for (int i = 0; i < kWarp; ++i)
      rivals[i] = exists && i <= warp ? p.rivals[(settled + i) * kBatch + row] : 0;
    std::int64_t place = -1;
#pragma unroll
    for (int i = 0; i < kWarp; ++i) {
      if (i == warp) {
        const unsigned kept = survivors(beaten != 0, rivals[i]);
        if (lane == 0) alive[settled + i] = kept;
        if (kept >> lane & 1) place = total + __popc(kept & lanes_below());
      }
      __syncthreads();
      beaten |= rivals[i] & alive[settled + i];
      total += __popc(alive[settled + i]);
    }
    if (place >= 0)
      p.kept[place] = p.order[p.first + row], p.kept_boxes[place] = p.sorted[p.first + row];
  }
  if (threadIdx.x == 0) p.total() = total;
}

void nms(const dispatch::NmsArgs& args, dispatch::Context& context) {
  const int count = args.count();
  Box* boxes = context.scratch<Box>(2 * std::int64_t{count});
  Params params{args,
                static_cast<float>(args.threshold),
                boxes,
                boxes + count,
                context.scratch<unsigned>(ceil_div(std::min(count, kBatch), kWarp) * kBatch),
                context.scratch<int>(count),
                0,
                0,
                {}};
  launch(context, prepare_kernel, {ceil_div(count, kPairThreads), kPairThreads}, params);
  for (; params.first < count; params.first += kBatch) {
    params.size = std::min(kBatch, count - params.first);
    params.tiles_down = ceil_div(params.size, kPairThreads);
    const auto against = [&](std::int64_t others) {
      return Grid{ceil_div(others, kWarp) * params.tiles_down, kPairThreads};
    };
    launch(context, rivals_kernel<true>, against(params.first), params);
    launch(context, rivals_kernel<false>, against(params.size), params);
    launch(context, walk_kernel, {1, kWalkers}, params);
  }
}

}  // namespace

PERCEPT_REGISTER_CUDA(nms_stub, nms);

}  // namespace percept::cuda
