// Dynamic voxels on CUDA: a stable sort by each column, from the last to the first. The sort leaves
// out what has no key, so one more with a single key lists the bounds of the runs.
#include "kernels_common/lidar/reduce_voxels.h"

#include "kernels_cuda/items.cuh"
#include "kernels_cuda/sort/key_sort.cuh"

namespace percept::cuda {
namespace {

using dispatch::find_runs_stub;
using dispatch::label_voxels_stub;
using dispatch::reduce_voxels_stub;
using dispatch::VoxelRuns;

constexpr int kThreads = 256;

struct ColumnOf {
  VoxelRuns runs;  // in the order that the later columns have given, if there are any
  int column;

  __device__ __forceinline__ int point_at(int place) const {
    return runs.order != nullptr ? runs.order[place] : place < runs.points ? place : -1;
  }
  __device__ __forceinline__ std::int64_t read(int place) const {
    const int point = point_at(place);
    return point >= 0 ? runs.coordinate(point, column) : -1;
  }
  __device__ __forceinline__ SortKey operator()(std::int64_t coordinate) const {
    return coordinate >= 0 ? static_cast<SortKey>(coordinate) : kNoKey;
  }
};

struct IsBound {
  VoxelRuns runs;

  __device__ __forceinline__ bool read(int place) const { return runs.is_bound(place); }
  __device__ __forceinline__ SortKey operator()(bool is_bound) const {
    return is_bound ? 0 : kNoKey;
  }
};

struct ReorderParams {
  ColumnOf column;
  SortedPoints sorted;  // its indices are places in the order before
  int* order;
};

__global__ void __launch_bounds__(kThreads)
    reorder_kernel(const __grid_constant__ ReorderParams p) {
  const std::int64_t place = global_thread();
  if (place > p.column.runs.points) return;
  p.order[place] = place < *p.sorted.count ? p.column.point_at(p.sorted.indices[place]) : -1;
}

void find_runs(const dispatch::FindRunsArgs& args, dispatch::Context& context) {
  VoxelRuns& runs = *args.runs;
  const int places = runs.points + 1;
  const Shares shares(places, context);
  for (int column = runs.columns - 1; column >= 0; --column) {
    const ColumnOf keys{runs, column};
    int* order = context.scratch<int>(places);
    const SortedPoints sorted = sort_by_key(places, keys, SortKey{1} << args.bits, shares, context);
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
    const auto of_point = [&](const dispatch::View<2>& rows, int point) -> Real& {
      return static_cast<Real*>(rows.data)[point * channels + channel];
    };
    Real& result = static_cast<Real*>(reduced.data)[index];
    if (run.length == 0) {
      if (!grad_features) result = 0;
    } else if (is_max) {
      int first = run.points[0];  // of the largest, or of the NaNs
      Real largest = of_point(features, first);
      run.for_each([&](int point) {
        const Real value = of_point(features, point);
        if (!std::isnan(largest) && !(value <= largest)) largest = value, first = point;
      });
      grad_features ? of_point(grad_features, first) = result : result = largest;
    } else if (const double divisor = is_mean ? run.length : 1; grad_features) {
      const auto share = static_cast<Real>(result / divisor);
      run.for_each([&](int point) { of_point(grad_features, point) = share; });
    } else {
      double sum = 0;
      run.for_each([&](int point) { sum += of_point(features, point); });
      result = static_cast<Real>(sum / divisor);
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
