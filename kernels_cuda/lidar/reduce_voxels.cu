// Dynamic voxels on CUDA: stable sorts from the last column to the first, each by as many columns
// as fit into a key. The sort leaves out what has no key, so one more with a single key lists the
// bounds of the runs.
#include "kernels_common/lidar/reduce_voxels.h"

#include <algorithm>
#include <bit>

#include "kernels_cuda/items.cuh"
#include "kernels_cuda/sort/key_sort.cuh"

namespace percept::cuda {
namespace {

using dispatch::find_runs_stub;
using dispatch::label_voxels_stub;
using dispatch::reduce_voxels_stub;
using dispatch::VoxelRuns;

constexpr int kThreads = 256;

struct KeyOfColumns {
  VoxelRuns runs;        // in the order that the later columns have given, if there are any
  int first, end, bits;  // the columns, and the width of each

  __device__ __forceinline__ int point_at(int place) const {
    return runs.order != nullptr ? runs.order[place] : place < runs.points ? place : -1;
  }
  __device__ __forceinline__ SortKey read(int place) const {
    const int point = point_at(place);
    if (point < 0) return kNoKey;
    SortKey key = 0;
    std::int64_t signs = 0;
    for (int column = first; column < end; ++column) {
      const std::int64_t coordinate = runs.coordinate(point, column);
      key = key << bits | static_cast<SortKey>(coordinate), signs |= coordinate;
    }
    return signs >= 0 ? key : kNoKey;
  }
  __device__ __forceinline__ SortKey operator()(SortKey key) const { return key; }
};

struct IsBound {
  VoxelRuns runs;

  __device__ __forceinline__ bool read(int place) const { return runs.is_bound(place); }
  __device__ __forceinline__ SortKey operator()(bool is_bound) const {
    return is_bound ? 0 : kNoKey;
  }
};

struct ReorderParams {
  KeyOfColumns keys;
  SortedPoints sorted;  // its indices are places in the order before
  int* order;
};

__global__ void __launch_bounds__(kThreads)
    reorder_kernel(const __grid_constant__ ReorderParams p) {
  const std::int64_t place = global_thread();
  if (place > p.keys.runs.points) return;
  p.order[place] = place < *p.sorted.count ? p.keys.point_at(p.sorted.indices[place]) : -1;
}

struct WidthParams {
  const std::int64_t* coords;
  std::int64_t count;
  int* bits;  // zero at first
};

__global__ void __launch_bounds__(kThreads) width_kernel(const __grid_constant__ WidthParams p) {
  std::int64_t most = 0;
#pragma unroll 4
  for (std::int64_t i = global_thread(); i < p.count; i += gridDim.x * kThreads)
    most = max(most, p.coords[i]);
  for (int other = 1; other < kWarp; other *= 2)
    most = max(most, __shfl_xor_sync(kAllLanes, most, other));
  if (threadIdx.x % kWarp == 0) atomicMax(p.bits, 64 - __clzll(most));
}

// The bits that the coordinates need. It waits for the stream.
int width_of(const VoxelRuns& runs, dispatch::Context& context) {
  constexpr std::int64_t kMostBlocks = 512;
  const std::int64_t count = std::int64_t{runs.points} * runs.columns;
  int* bits = context.scratch<int>(1);
  fill_bytes(context, bits, 0, sizeof(int));
  launch(context, width_kernel,
         {std::min(dispatch::ceil_div(count, 4 * kThreads), kMostBlocks), kThreads},
         {runs.coords, count, bits});
  return std::max(read_back(context, bits), 1);
}

void find_runs(const dispatch::FindRunsArgs& args, dispatch::Context& context) {
  VoxelRuns& runs = *args.runs;
  const int places = runs.points + 1;
  const Shares shares(places, context);
  const int bits = args.voxels != nullptr ? width_of(runs, context) : args.bits;
  for (int end = runs.columns, first; end > 0; end = first) {
    first = std::max(end - 63 / bits, 0);
    const KeyOfColumns keys{runs, first, end, bits};
    int* order = context.scratch<int>(places);
    const SortedPoints sorted =
        sort_by_key(places, keys, SortKey{1} << (end - first) * bits, shares, context);
    launch(context, reorder_kernel, {dispatch::ceil_div(places, kThreads), kThreads},
           {keys, sorted, order});
    runs.order = order;
  }
  const SortedPoints bounds = sort_by_key(places, IsBound{runs}, 1, shares, context);
  runs.bounds = bounds.indices, runs.bound_count = bounds.count;
  if (args.voxels != nullptr) *args.voxels = read_back(context, bounds.count) - 1;
}

// An item is a channel of a row of the result.
struct Reduction : dispatch::ReduceVoxelsArgs {
  PERCEPT_HOST_DEVICE std::int64_t count() const { return reduced.size[0] * reduced.size[1]; }

  template <class Read>
  PERCEPT_HOST_DEVICE void operator()(std::int64_t index, const Read&) const {
    reduced.dtype == dispatch::DType::kFloat64 ? reduce<double>(index) : reduce<float>(index);
  }

  template <class Real>
  PERCEPT_HOST_DEVICE void reduce(std::int64_t index) const {
    const std::int64_t channels = reduced.size[1], channel = index % channels;
    const VoxelRuns::Run run = runs.run_of(index / channels);
    const auto of_point = [&](int point) {
      return static_cast<const Real*>(features.data)[point * channels + channel];
    };
    Real& result = static_cast<Real*>(reduced.data)[index];
    if (run.length == 0) {
      result = 0;
    } else if (is_max) {
      Real largest = of_point(run.points[0]);
      run.for_each([&](int point) {
        const Real value = of_point(point);
        if (!std::isnan(largest) && !(value <= largest)) largest = value;
      });
      result = largest;
    } else {
      double sum = 0;
      run.for_each([&](int point) { sum += of_point(point); });
      result = static_cast<Real>(sum / (is_mean ? run.length : 1));
    }
  }
};

void reduce_voxels(const dispatch::ReduceVoxelsArgs& args, dispatch::Context& context) {
  each_item(Reduction{args}, context);
}

}  // namespace

PERCEPT_REGISTER_CUDA(find_runs_stub, find_runs);
PERCEPT_REGISTER_CUDA(label_voxels_stub, each_item<dispatch::LabelVoxelsArgs>);
PERCEPT_REGISTER_CUDA(reduce_voxels_stub, reduce_voxels);

}  // namespace percept::cuda
