// Dynamic voxels: the points that share a row of coordinates, however many they are. A stable sort
// makes each voxel a run of points, which a kernel then goes through in order. So every backend
// gives the same bits.
#pragma once

#include <cmath>
#include <cstdint>

#include "dispatch/stub.h"
#include "dispatch/view.h"

namespace percept::dispatch {

struct VoxelRuns {
  const std::int64_t* coords;  // [points, columns]
  int points, columns;         // at least 1 each

  // find_runs_stub sets these, to scratch memory.
  int* order = nullptr;  // [points + 1]: those with no negative coordinate, by their rows; then -1s
  int* bounds = nullptr;  // the place in `order` where each run starts, and where the last ends
  int* bound_count = nullptr;

  PERCEPT_HOST_DEVICE std::int64_t coordinate(int point, int column) const {
    return coords[std::int64_t{point} * columns + column];
  }

  PERCEPT_HOST_DEVICE bool is_bound(int place) const {
    if (place == 0) return true;
    const int before = order[place - 1], point = order[place];
    if (point < 0) return before >= 0;
    for (int column = 0; column < columns; ++column) {
      if (coordinate(before, column) != coordinate(point, column)) return true;
    }
    return false;
  }

  struct Run {
    // Calls body(point) in order. In a crowded voxel, a GPU must have several loads in flight.
    template <class Body>
    PERCEPT_HOST_DEVICE void for_each(const Body& body) const {
      int done = 0;
#ifdef __CUDA_ARCH__
      for (constexpr int kAtOnce = 16; done + kAtOnce <= length; done += kAtOnce) {
        int some[kAtOnce];
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) some[i] = points[done + i];
#pragma unroll
        for (const int point : some) body(point);
      }
#endif
      for (; done < length; ++done) body(points[done]);
    }

    const int* points;
    int length;
  };

  // Empty past the last voxel.
  PERCEPT_HOST_DEVICE Run run_of(std::int64_t voxel) const {
    if (voxel + 1 >= *bound_count) return {order, 0};
    return {order + bounds[voxel], bounds[voxel + 1] - bounds[voxel]};
  }
};

struct FindRunsArgs {
  VoxelRuns* runs;
  int bits;              // that a coordinate may have, up to 63
  std::int64_t* voxels;  // on the host, for their number; or null, so that a GPU is not waited for
};

// An item is a row of the result.
struct LabelVoxelsArgs {
  static constexpr int kCost = 32;

  VoxelRuns runs;
  std::int64_t rows;
  std::int64_t* coords;     // [rows, columns]
  std::int64_t* of_points;  // [points], which holds -1s

  PERCEPT_HOST_DEVICE std::int64_t count() const { return rows; }

  template <class Read>
  PERCEPT_HOST_DEVICE void operator()(std::int64_t voxel, const Read&) const {
    const VoxelRuns::Run run = runs.run_of(voxel);
    run.for_each([&](int point) { of_points[point] = voxel; });
    for (int column = 0; column < runs.columns; ++column)
      coords[voxel * runs.columns + column] =
          run.length > 0 ? runs.coordinate(run.points[0], column) : -1;
  }
};

// A maximum is that of the first largest point, or of the first NaN. Sums are in double, since a
// float would lose the digits of points far from the origin.
struct ReduceVoxelsArgs {
  VoxelRuns runs;
  View<2> features, reduced;  // [points, C] and [rows, C], contiguous, float32 or float64
  bool is_max, is_mean;       // or else a sum
};

// Each point gathers from its voxel's gradient. The views are like those above, and not empty.
struct ReduceVoxelsBackwardArgs {
  const std::int64_t* of_points;
  View<2> grad, features, grad_features;  // only a maximum has the features
  bool is_max, is_mean;

  // Or -1.
  PERCEPT_HOST_DEVICE std::int64_t voxel_of(std::int64_t point) const {
    const std::int64_t voxel = of_points[point];
    return voxel >= 0 && voxel < grad.size[0] ? voxel : -1;
  }
};

PERCEPT_DECLARE_STUB(find_runs_stub, FindRunsArgs);
PERCEPT_DECLARE_STUB(label_voxels_stub, LabelVoxelsArgs);
PERCEPT_DECLARE_STUB(reduce_voxels_stub, ReduceVoxelsArgs);
PERCEPT_DECLARE_STUB(reduce_voxels_backward_stub, ReduceVoxelsBackwardArgs);

}  // namespace percept::dispatch
