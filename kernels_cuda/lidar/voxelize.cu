// Voxels on CUDA.
//
// A stable sort by cell makes each voxel a run of points in their first order. Each run marks its
// first point and leaves its start there, so compacting those lists the voxels by first appearance.
// Every place for a point then has a thread.
#include "dispatch/stubs/lidar/voxelize.h"

#include <algorithm>

#include "dispatch/arithmetic.h"
#include "kernels_cuda/ptx.cuh"
#include "kernels_cuda/runtime.cuh"
#include "kernels_cuda/sort/key_sort.cuh"

namespace percept::cuda {
namespace {

using dispatch::ceil_div;
using dispatch::voxelize_stub;

constexpr int kThreads = 256;

struct CellOf {
  const float* points;
  int features;
  dispatch::VoxelGrid grid;

  __device__ __forceinline__ float3 read(std::int64_t index) const {
    const float* point = points + index * features;
    return make_float3(point[0], point[1], point[2]);
  }

  __device__ __forceinline__ SortKey operator()(float3 xyz) const {
    const float point[] = {xyz.x, xyz.y, xyz.z};
    int cell[3];
    bool inside = true;
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
      const float position = grid.position(point[axis], axis);
      inside &= position >= 0 && position < grid.size[axis];
      cell[axis] = __float2int_rz(position);
    }
    return inside ? grid.key_of(cell[0], cell[1], cell[2]) : kNoKey;
  }
};

struct Params : dispatch::VoxelizeArgs {
  Shares shares;
  int *start_by_point, *start_by_voxel;
  int* found;
  Extent per_point;     // the features
  SortedPoints sorted;  // after the scratch: in a graph, allocations would part it from mark_kernel
  dispatch::Voxels out;
};

__global__ void __launch_bounds__(kThreads) mark_kernel(const __grid_constant__ Params p) {
  allow_next_kernel();
  await_previous_kernel();
  const auto at = static_cast<int>(global_thread());
  if (at >= *p.sorted.count) return;
  const int point = p.sorted.indices[at];
  if (at > 0 && p.sorted.keys[at - 1] == p.sorted.keys[at]) return;
  p.start_by_point[point] = at;
  atomicOr(p.sorted.marks + point / kWarp, 1U << point % kWarp);
}

// A voxel's number is that of the marks before its own.
__global__ void __launch_bounds__(Shares::kThreads) list_kernel(const __grid_constant__ Params p) {
  await_previous_kernel();
  const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp;
  const int words = p.shares.per_block / Shares::kThreads;  // for a warp
  const int first = p.shares.first() / kWarp + warp * words;
  const int end = min(first + words, ceil_div(p.count, kWarp));
  const auto count_marks = [&](int word, int last, int step) {
    int marks = 0;
#pragma unroll 8
    for (; word < last; word += step) marks += __popc(p.sorted.marks[word]);
    return sum_lanes<kWarp>(marks);
  };
  // Some of the earlier blocks' marks, and the warp's own.
  const int2 counted{count_marks(threadIdx.x, p.shares.first() / kWarp, Shares::kThreads),
                     count_marks(first + lane, end, kWarp)};
  int2* of_warps = reinterpret_cast<int2*>(shared_memory());
  if (lane == 0) of_warps[warp] = counted;
  __syncthreads();
  int voxel = 0;
#pragma unroll
  for (int other = 0; other < Shares::kWarps; ++other) {
    voxel += of_warps[other].x + (other < warp ? of_warps[other].y : 0);
  }
#pragma unroll 8
  for (int word = first; word < end; ++word) {
    const unsigned marks = p.sorted.marks[word];
    const int own = voxel + __popc(marks & lanes_below());
    if ((marks >> lane & 1) != 0 && own < p.max_voxels) {
      p.start_by_voxel[own] = p.start_by_point[word * kWarp + lane];
    }
    voxel += __popc(marks);
  }
  if (global_thread() == gridDim.x * Shares::kThreads - 1) *p.found = min(voxel, p.max_voxels);
}

// A thread finds the point of one place; its warp then copies their features in memory order.
__global__ void __launch_bounds__(kThreads) copy_kernel(const __grid_constant__ Params p) {
  const std::int64_t slot = global_thread(), row = quotient(slot, p.max_points);
  const int place = static_cast<int>(slot - row * p.max_points), lane = threadIdx.x % kWarp;
  int point = -1;
  if (row < *p.found) {
    const int start = p.start_by_voxel[row], left = min(*p.sorted.count - start, p.max_points);
    const auto holds = [&](int i) {
      return i < left && p.sorted.keys[start + i] == p.sorted.keys[start];
    };
    if (holds(place)) {
      point = p.sorted.indices[start + place];
      if (!holds(place + 1)) p.out.counts[row] = place + 1;
      if (place == 0)
        p.grid.write_cell(p.points + std::int64_t{point} * p.features, p.out.coords + 3 * row);
    }
  } else if (row < p.out.rows && place == 0) {
    p.out.counts[row] = 0;
    for (int axis = 0; axis < 3; ++axis) p.out.coords[3 * row + axis] = -1;
  }
  const std::int64_t first = (slot - lane) * p.features;
  const std::int64_t total = std::int64_t{p.out.rows} * p.max_points * p.features;
#pragma unroll 4
  for (int i = lane; i < kWarp * p.features; i += kWarp) {
    unsigned owner = i;
    const int feature = p.per_point.peel(owner);
    const std::int64_t source = __shfl_sync(kAllLanes, point, owner);
    if (first + i < total)
      p.out.points[first + i] = source < 0 ? 0 : p.points[source * p.features + feature];
  }
}

void voxelize(const dispatch::VoxelizeArgs& args, dispatch::Context& context) {
  const Shares shares(args.count, context);
  Params params{args,
                shares,
                context.scratch<int>(args.count),
                context.scratch<int>(std::min(args.count, args.max_voxels)),
                context.scratch<int>(1),
                args.features,
                sort_by_key(args.count, CellOf{args.points, args.features, args.grid},
                            args.grid.volume(), shares, context),
                {}};
  launch(context, mark_kernel, Grid{ceil_div(args.count, kThreads), kThreads}.early(), params);
  launch(context, list_kernel, shares.grid(Shares::kWarps * sizeof(int2)).early(), params);

  const int rows = args.padded ? args.max_voxels : read_back(context, params.found);
  params.out = args.allocate(rows, args.state);
  launch(context, copy_kernel, {ceil_div(std::int64_t{rows} * args.max_points, kThreads), kThreads},
         params);
}

}  // namespace

PERCEPT_REGISTER_CUDA(voxelize_stub, voxelize);

}  // namespace percept::cuda
