// Dynamic voxels on the CPU: stable sorts from the last column to the first, each by as many
// columns as fit into a key. Those of a real grid all do. A voxel's points are then taken in
// order, in loops over the channels that the compiler makes vectors of.
#include "kernels_common/lidar/reduce_voxels.h"

#include <algorithm>
#include <bit>
#include <span>

#include "kernels_cpu/items.h"
#include "kernels_cpu/lidar/radix_sort.h"

namespace percept::cpu {
namespace {

using dispatch::find_runs_stub;
using dispatch::label_voxels_stub;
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

template <class Real>
class Reduction {
  using Points = std::span<const int>;

 public:
  // `sums`, `best` and `firsts` have a place for each channel.
  Reduction(const dispatch::ReduceVoxelsArgs& args, double* sums, Real* best, int* firsts)
      : args_(args),
        channels_(args.reduced.size[1]),
        features_(args.features.at<Real>()),
        grads_(args.grad_features.at<Real>()),
        sums_(sums),
        best_(best),
        firsts_(firsts) {}

  void operator()(std::int64_t voxel) const {
    const dispatch::VoxelRuns::Run run = args_.runs.run_of(voxel);
    const Points points(run.points, run.length);
    Real* result = args_.reduced.at<Real>(voxel);
    const double divisor = args_.is_mean ? run.length : 1;
    if (points.empty()) {
      if (grads_ == nullptr) std::fill_n(result, channels_, Real(0));
    } else if (args_.is_max) {
      find_largest(points, grads_ != nullptr ? best_ : result);
      for (std::int64_t c = 0; grads_ != nullptr && c < channels_; ++c)
        grads_[firsts_[c] * channels_ + c] = result[c];
    } else if (grads_ != nullptr) {
      Real* shares = grads_ + points[0] * channels_;
      for (std::int64_t c = 0; c < channels_; ++c)
        shares[c] = static_cast<Real>(result[c] / divisor);
      for (const int point : points.subspan(1))
        std::copy_n(shares, channels_, grads_ + point * channels_);
    } else {
      for (std::int64_t c = 0; c < channels_; ++c) sums_[c] = 0.0 + of(points[0])[c];
      for (const int point : points.subspan(1)) {
        for (std::int64_t c = 0; c < channels_; ++c) sums_[c] += of(point)[c];
      }
      for (std::int64_t c = 0; c < channels_; ++c)
        result[c] = static_cast<Real>(sums_[c] / divisor);
    }
  }

  // The points of the voxels to come lie anywhere.
  void prefetch(std::int64_t voxel) const {
    const dispatch::VoxelRuns::Run run = args_.runs.run_of(voxel);
    const Real* rows = grads_ != nullptr && !args_.is_max ? grads_ : features_;
    for (const int point : Points(run.points, std::min(run.length, kAhead))) {
      for (std::int64_t c = 0; c < channels_; c += kCacheLine / sizeof(Real))
        __builtin_prefetch(rows + point * channels_ + c, 0, 2);
    }
  }

  static constexpr int kAhead = 8;  // voxels, and points of each

 private:
  const Real* of(int point) const { return features_ + point * channels_; }

  void find_largest(Points points, Real* __restrict largest) const {
    int* __restrict firsts = firsts_;
    for (std::int64_t c = 0; c < channels_; ++c)
      largest[c] = of(points[0])[c], firsts[c] = points[0];
    for (const int point : points.subspan(1)) {
      for (std::int64_t c = 0; c < channels_; ++c) {
        const Real value = of(point)[c], before = largest[c];
        const bool wins = (int{!std::isnan(before)} & int{!(value <= before)}) != 0;
        largest[c] = wins ? value : before, firsts[c] = wins ? point : firsts[c];
      }
    }
  }

  const dispatch::ReduceVoxelsArgs& args_;
  std::int64_t channels_;
  const Real* features_;
  Real* grads_;
  double* sums_;
  Real* best_;
  int* firsts_;
};

void reduce_voxels(const dispatch::ReduceVoxelsArgs& args, dispatch::Context& context) {
  constexpr std::int64_t kVoxels = 256;  // of a task
  const std::int64_t voxels = args.reduced.size[0], channels = args.reduced.size[1];
  Tasks tasks(context, dispatch::ceil_div(voxels, kVoxels),
              kVoxels * (channels + 16) * dispatch::ceil_div(args.runs.points, voxels));
  with_real(args.reduced.dtype, [&]<class Real>(Real) {
    const auto sums = tasks.scratch<double>(channels);
    const auto best = tasks.scratch<Real>(channels);
    const auto firsts = tasks.scratch<int>(channels);
    tasks.run([&](std::int64_t task, int worker) {
      const Reduction<Real> reduce(args, sums[worker], best[worker], firsts[worker]);
      for (std::int64_t i = task * kVoxels; i < std::min((task + 1) * kVoxels, voxels); ++i)
        reduce.prefetch(i + reduce.kAhead), reduce(i);
    });
  });
}

}  // namespace

PERCEPT_REGISTER_CPU(find_runs_stub, find_runs);
PERCEPT_REGISTER_CPU(label_voxels_stub, each_item<dispatch::LabelVoxelsArgs>);
PERCEPT_REGISTER_CPU(reduce_voxels_stub, reduce_voxels);

}  // namespace percept::cpu
