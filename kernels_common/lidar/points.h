// Sweeps as one cloud, and the cells of its points. each_item runs both.
#pragma once

#include <cmath>
#include <cstdint>

#include "dispatch/view.h"
#include "kernels_common/lidar/voxelize.h"

namespace percept::dispatch {

// An item is a point. It is moved in double, so that a pose that cancels a far position leaves all
// the digits. The products of two floats are exact there, so fusing them changes no bit.
struct SweepsArgs {
  static constexpr int kMost = 16, kCost = 16;

  const float* clouds[kMost];  // contiguous
  std::int64_t ends[kMost];    // of each, among the points of all
  int sweeps, features;
  const float *poses, *lags;  // [sweeps, pose_rows, 4] and [sweeps]
  int pose_rows;
  float ego_radius;
  float* out;

  PERCEPT_HOST_DEVICE std::int64_t count() const { return ends[sweeps - 1]; }

  // Whether a translation stands in the last row. Inverting a pose leaves rounding errors there.
  PERCEPT_HOST_DEVICE bool is_transposed(int sweep) const {
    bool found = false;
    for (int i = 0; pose_rows == 4 && i < 3; ++i)
      found |= std::fabs(poses[sweep * 16 + 12 + i]) > 1e-4F;
    return found;
  }

  template <class Read>
  PERCEPT_HOST_DEVICE void operator()(std::int64_t index, const Read&) const {
    int sweep = 0;
    while (index >= ends[sweep]) ++sweep;
    const float* point = clouds[sweep] + (index - (sweep > 0 ? ends[sweep - 1] : 0)) * features;
    const bool is_ego =
        lags[sweep] != 0 && std::fabs(point[0]) < ego_radius && std::fabs(point[1]) < ego_radius;
    const bool is_void = is_ego || is_transposed(sweep);
    float* merged = out + index * (features + 1);
    for (int axis = 0; axis < 3; ++axis) {
      const float* row = poses + (sweep * pose_rows + axis) * 4;
      double sum = row[3];
      for (int i = 0; i < 3; ++i) sum += double{row[i]} * point[i];
      merged[axis] = is_void ? NAN : static_cast<float>(sum);
    }
    for (int i = 3; i < features; ++i) merged[i] = point[i];
    merged[features] = lags[sweep];
  }
};

// An item is a point.
struct PointCellsArgs {
  static constexpr int kCost = 16;

  View<2> points;  // float32
  VoxelGrid grid;
  std::int32_t* coords;

  PERCEPT_HOST_DEVICE std::int64_t count() const { return points.size[0]; }

  template <class Read>
  PERCEPT_HOST_DEVICE void operator()(std::int64_t index, const Read&) const {
    float positions[3];
    bool inside = true;
    for (int axis = 0; axis < 3; ++axis) {
      positions[axis] = grid.position(*points.at<float>(index, axis), axis);
      inside &= positions[axis] >= 0 && positions[axis] < static_cast<float>(grid.size[axis]);
    }
    for (int axis = 0; axis < 3; ++axis)
      coords[3 * index + 2 - axis] = inside ? static_cast<int>(positions[axis]) : -1;
  }
};

PERCEPT_DECLARE_STUB(sweeps_stub, SweepsArgs);
PERCEPT_DECLARE_STUB(point_cells_stub, PointCellsArgs);

}  // namespace percept::dispatch
