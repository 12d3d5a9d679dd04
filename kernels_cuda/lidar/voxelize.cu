// Voxels on CUDA, without atomics.
//
// A stable sort by cell makes each voxel a run of points in their first order. Each run leaves its
// start at its first point's index, so compacting those lists the voxels by first appearance. Every
// element of the result then has a thread.
#include "dispatch/stubs/lidar/voxelize.h"

#include <bit>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_select.cuh>

#include "dispatch/arithmetic.h"
#include "kernels_cuda/runtime.cuh"

namespace percept::cuda {
namespace {

using dispatch::ceil_div;
using dispatch::voxelize_stub;
using Key = std::uint64_t;  // the grid's volume for a point outside it

constexpr int kThreads = 256;

struct Params : dispatch::VoxelizeArgs {
  Key* keys;
  int* indices;
  int* starts;  // by first point, and then by voxel
  int* found;
  dispatch::Voxels out;
};

struct IsStart {
  __device__ bool operator()(int start) const { return start >= 0; }
};

__global__ void __launch_bounds__(kThreads) key_kernel(const __grid_constant__ Params p) {
  const std::int64_t point = global_thread();
  if (point >= p.count) return;
  int cell[3];
  bool inside = true;
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    const float position = p.grid.position(p.points[point * p.features + axis], axis);
    inside &= position >= 0 && position < p.grid.size[axis];
    cell[axis] = __float2int_rz(position);
  }
  p.keys[point] = inside ? p.grid.key_of(cell[0], cell[1], cell[2]) : p.grid.volume();
  p.indices[point] = static_cast<int>(point);
}

__global__ void __launch_bounds__(kThreads) start_kernel(const __grid_constant__ Params p) {
  const std::int64_t at = global_thread();
  if (at >= p.count) return;
  const Key key = p.keys[at];
  const bool starts =
      key != static_cast<Key>(p.grid.volume()) && (at == 0 || p.keys[at - 1] != key);
  p.starts[p.indices[at]] = starts ? static_cast<int>(at) : -1;
}

// A thread finds the point of one place; its warp then copies their features in memory order.
__global__ void __launch_bounds__(kThreads) copy_kernel(const __grid_constant__ Params p) {
  const std::int64_t slot = global_thread(), row = quotient(slot, p.max_points);
  const int place = static_cast<int>(slot - row * p.max_points), lane = threadIdx.x % kWarp;
  int point = -1;
  if (row < min(*p.found, p.out.rows)) {
    const int start = p.starts[row];
    const auto holds = [&](int i) {
      return i < p.max_points && i < p.count - start && p.keys[start + i] == p.keys[start];
    };
    if (holds(place)) {
      point = p.indices[start + place];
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
    const std::int64_t source = __shfl_sync(kAllLanes, point, i / p.features);
    if (first + i < total)
      p.out.points[first + i] = source < 0 ? 0 : p.points[source * p.features + i % p.features];
  }
}

// CUB's two calls: for the size of its scratch memory, and for the work.
template <class Algorithm>
void run_cub(dispatch::Context& context, const Algorithm& algorithm) {
  std::size_t bytes = 0;
  check(algorithm(nullptr, bytes), context);
  check(algorithm(context.scratch<char>(static_cast<std::int64_t>(bytes)), bytes), context);
}

void voxelize(const dispatch::VoxelizeArgs& args, dispatch::Context& context) {
  const auto stream = static_cast<cudaStream_t>(context.stream);
  const std::int64_t pitch = dispatch::round_up(std::int64_t{args.count}, 64);
  Key* all_keys = context.scratch<Key>(2 * pitch);
  int* integers = context.scratch<int>(3 * pitch + 1);
  cub::DoubleBuffer<Key> keys(all_keys, all_keys + pitch);
  cub::DoubleBuffer<int> indices(integers, integers + pitch);
  Params params{args, keys.Current(), indices.Current(), integers + 2 * pitch, integers + 3 * pitch,
                {}};
  const Grid over_points{ceil_div(std::int64_t{args.count}, kThreads), kThreads};

  launch(context, key_kernel, over_points, params);
  const auto bits = static_cast<int>(std::bit_width(static_cast<Key>(args.grid.volume())));
  run_cub(context, [&](void* scratch, std::size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(scratch, bytes, keys, indices, args.count, 0, bits,
                                           stream);
  });
  params.keys = keys.Current(), params.indices = indices.Current();
  launch(context, start_kernel, over_points, params);
  run_cub(context, [&](void* scratch, std::size_t& bytes) {
    return cub::DeviceSelect::If(scratch, bytes, params.starts, indices.Alternate(), params.found,
                                 args.count, IsStart{}, stream);
  });
  params.starts = indices.Alternate();

  const int rows =
      args.padded ? args.max_voxels : std::min(read_back(context, params.found), args.max_voxels);
  params.out = args.allocate(rows, args.state);
  launch(context, copy_kernel, {ceil_div(std::int64_t{rows} * args.max_points, kThreads), kThreads},
         params);
}

}  // namespace

PERCEPT_REGISTER_CUDA(voxelize_stub, voxelize);

}  // namespace percept::cuda
