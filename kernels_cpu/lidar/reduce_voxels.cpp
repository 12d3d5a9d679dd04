// Dynamic voxels on the CPU: stable sorts from the last column to the first, each by as many
// columns as fit into a key. Those of a real grid all do. A voxel's points are then taken in
// order, in loops over the channels that the compiler makes vectors of.
#include "kernels_common/lidar/reduce_voxels.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <span>

#include "kernels_cpu/items.h"
#include "kernels_cpu/lidar/radix_sort.h"

namespace percept::cpu {
namespace {

using dispatch::find_runs_stub;
using dispatch::label_voxels_stub;
using dispatch::reduce_voxels_backward_stub;
using dispatch::reduce_voxels_stub;

// The bits that each column's coordinates need.
const int* widths_of(const dispatch::VoxelRuns& runs, dispatch::Context& context) {
  int* widths = context.scratch<int>(runs.columns);
  for (int column = 0; column < runs.columns; ++column) {
    std::int64_t most = 0;
    for (int i = 0; i < runs.points; ++i) most = std::max(most, runs.coordinate(i, column));
    widths[column] = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(most)));
  }
  return widths;
}

void find_runs(const dispatch::FindRunsArgs& args, dispatch::Context& context) {
  int count = args.runs->points;
  args.runs->order = context.scratch<int>(count + 1);
  args.runs->bounds = context.scratch<int>(count + 1);
  args.runs->bound_count = context.scratch<int>(1);
  const dispatch::VoxelRuns runs = *args.runs;
  SortEntry *entries = context.scratch<SortEntry>(2 * std::int64_t{count}),
            *spare = entries + count;
  for (int i = 0; i < count; ++i) entries[i].index = i;
  const int* widths = widths_of(runs, context);
  for (int end = runs.columns, first = end; end > 0; end = first) {
    context.poll();
    for (int bits = 0; first > 0 && bits + widths[first - 1] <= 64;) bits += widths[--first];
    int kept = 0;
    for (int i = 0; i < count; ++i) {
      const auto point = static_cast<int>(entries[i].index);
      std::uint64_t key = 0;
      bool has_voxel = true;
      for (int column = first; column < end; ++column) {
        const std::int64_t coordinate = runs.coordinate(point, column);
        key = key << widths[column] | static_cast<std::uint64_t>(coordinate);
        has_voxel &= coordinate >= 0;
      }
      entries[kept] = {key, point};
      kept += has_voxel;
    }
    count = kept;
    radix_sort(entries, spare, count);
  }
  for (int i = 0; i <= runs.points; ++i)
    runs.order[i] = i < count ? static_cast<int>(entries[i].index) : -1;

  int bounds = 0;
  for (int place = 0; place <= count; ++place) {
    runs.bounds[bounds] = place;
    bounds += runs.is_bound(place);
  }
  *runs.bound_count = bounds;
  if (args.voxels != nullptr) *args.voxels = bounds - 1;
}

using Points = std::span<const int>;

class VoxelTasks : public Tasks {
 public:
  VoxelTasks(dispatch::Context& context, const dispatch::VoxelRuns& runs, std::int64_t voxels,
             const dispatch::View<2>& features)
      : Tasks(context, dispatch::ceil_div(voxels, kVoxels),
              kVoxels * (features.size[1] + 16) * dispatch::ceil_div(runs.points, voxels)),
        runs_(runs),
        voxels_(voxels),
        features_(features) {}

  // Calls body(voxel, its points, worker).
  template <class Real, class Body>
  void for_each(const Body& body) {
    run([&](std::int64_t task, int worker) {
      for (std::int64_t i = task * kVoxels; i < std::min((task + 1) * kVoxels, voxels_); ++i) {
        // The points of the voxels to come lie anywhere.
        const dispatch::VoxelRuns::Run ahead = runs_.run_of(i + kAhead), own = runs_.run_of(i);
        for (const int point : Points(ahead.points, std::min(ahead.length, kAhead))) {
          for (std::int64_t c = 0; c < features_.size[1]; c += kCacheLine / sizeof(Real))
            __builtin_prefetch(features_.at<Real>(point) + c, 0, 2);
        }
        body(i, Points(own.points, own.length), worker);
      }
    });
  }

 private:
  static constexpr std::int64_t kVoxels = 256;  // of a task
  static constexpr int kAhead = 8;              // voxels, and points of each

  dispatch::VoxelRuns runs_;
  std::int64_t voxels_;
  dispatch::View<2> features_;
};

template <class Real>
void find_largest(const dispatch::View<2>& features, Points points, Real* __restrict largest,
                  int* __restrict firsts) {
  const std::int64_t channels = features.size[1];
  const Real* row = features.at<Real>(points[0]);
  for (std::int64_t c = 0; c < channels; ++c) largest[c] = row[c], firsts[c] = points[0];
  for (const int point : points.subspan(1)) {
    row = features.at<Real>(point);
    for (std::int64_t c = 0; c < channels; ++c) {
      const Real value = row[c], before = largest[c];
      const bool wins = (int{!std::isnan(before)} & int{!(value <= before)}) != 0;
      largest[c] = wins ? value : before, firsts[c] = wins ? point : firsts[c];
    }
  }
}

void reduce_voxels(const dispatch::ReduceVoxelsArgs& args, dispatch::Context& context) {
  const std::int64_t channels = args.reduced.size[1];
  VoxelTasks tasks(context, args.runs, args.reduced.size[0], args.features);
  const auto all_sums = tasks.scratch<double>(channels);
  const auto firsts = tasks.scratch<int>(channels);
  with_real(args.reduced.dtype, [&]<class Real>(Real) {
    tasks.for_each<Real>([&](std::int64_t voxel, Points points, int worker) {
      Real* result = args.reduced.at<Real>(voxel);
      if (points.empty()) return void(std::fill_n(result, channels, Real(0)));
      if (args.is_max) return find_largest(args.features, points, result, firsts[worker]);
      double* sums = all_sums[worker];
      const Real* row = args.features.at<Real>(points[0]);
      for (std::int64_t c = 0; c < channels; ++c) sums[c] = 0.0 + row[c];
      for (const int point : points.subspan(1)) {
        row = args.features.at<Real>(point);
        for (std::int64_t c = 0; c < channels; ++c) sums[c] += row[c];
      }
      const double divisor = args.is_mean ? static_cast<double>(points.size()) : 1;
      for (std::int64_t c = 0; c < channels; ++c) result[c] = static_cast<Real>(sums[c] / divisor);
    });
  });
}

// By a counting sort, which turns the `counts` into the bounds.
dispatch::VoxelRuns runs_from_counts(const dispatch::ReduceVoxelsBackwardArgs& args, int* counts,
                                     dispatch::Context& context) {
  const auto points = static_cast<int>(args.grad_features.size[0]);
  const dispatch::VoxelRuns runs{
      nullptr, points, 0, context.scratch<int>(points), counts, context.scratch<int>(1)};
  *runs.bound_count = static_cast<int>(args.grad.size[0] + 1);
  std::partial_sum(counts, counts + args.grad.size[0] + 1, counts);
  for (int point = points - 1; point >= 0; --point) {
    if (const std::int64_t voxel = args.voxel_of(point); voxel >= 0)
      runs.order[--counts[voxel]] = point;
  }
  return runs;
}

// Of each voxel, and then a 0.
int* count_points(const dispatch::ReduceVoxelsBackwardArgs& args, dispatch::Context& context) {
  int* counts = context.scratch<int>(args.grad.size[0] + 1);
  std::fill_n(counts, args.grad.size[0] + 1, 0);
  for (std::int64_t point = 0; point < args.grad_features.size[0]; ++point) {
    if (const std::int64_t voxel = args.voxel_of(point); voxel >= 0) ++counts[voxel];
  }
  return counts;
}

// The point that has won each element of the maximum.
template <class Real>
const int* find_winners(const dispatch::ReduceVoxelsBackwardArgs& args,
                        dispatch::Context& context) {
  const std::int64_t channels = args.grad.size[1];
  int* winners = context.scratch<int>(args.grad.numel());
  VoxelTasks tasks(context, runs_from_counts(args, count_points(args, context), context),
                   args.grad.size[0], args.features);
  const auto largest = tasks.scratch<Real>(channels);
  tasks.for_each<Real>([&](std::int64_t voxel, Points points, int worker) {
    if (!points.empty())
      find_largest(args.features, points, largest[worker], winners + voxel * channels);
  });
  return winners;
}

void reduce_voxels_backward(const dispatch::ReduceVoxelsBackwardArgs& args,
                            dispatch::Context& context) {
  constexpr std::int64_t kPoints = 512;  // of a task
  const std::int64_t points = args.grad_features.size[0], channels = args.grad.size[1];
  const int* counts = args.is_mean ? count_points(args, context) : nullptr;
  with_real(args.grad.dtype, [&]<class Real>(Real) {
    const int* winners = args.is_max ? find_winners<Real>(args, context) : nullptr;
    const auto gather = [&](int point) {
      Real* __restrict out = args.grad_features.at<Real>(point);
      const std::int64_t voxel = args.voxel_of(point);
      if (voxel < 0) return void(std::fill_n(out, channels, Real(0)));
      const Real* grad = args.grad.at<Real>(voxel);
      if (args.is_max) {
        for (std::int64_t c = 0; c < channels; ++c) {
          const Real value = grad[c];
          out[c] = winners[voxel * channels + c] == point ? value : 0;
        }
      } else if (args.is_mean) {
        const auto count = static_cast<Real>(counts[voxel]);
        for (std::int64_t c = 0; c < channels; ++c) out[c] = grad[c] / count;
      } else {
        std::copy_n(grad, channels, out);
      }
    };
    Tasks(context, dispatch::ceil_div(points, kPoints), kPoints * (channels + 16))
        .run([&](std::int64_t task, int) {
          for (std::int64_t i = task * kPoints; i < std::min((task + 1) * kPoints, points); ++i)
            gather(static_cast<int>(i));
        });
  });
}

}  // namespace

PERCEPT_REGISTER_CPU(find_runs_stub, find_runs);
PERCEPT_REGISTER_CPU(label_voxels_stub, each_item<dispatch::LabelVoxelsArgs>);
PERCEPT_REGISTER_CPU(reduce_voxels_stub, reduce_voxels);
PERCEPT_REGISTER_CPU(reduce_voxels_backward_stub, reduce_voxels_backward);

}  // namespace percept::cpu
