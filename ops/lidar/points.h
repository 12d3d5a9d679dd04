// merge_sweeps and point_cells.
#pragma once

#include "ops/lidar/voxels.h"

namespace percept::ops {

namespace merge_sweeps {

inline constexpr char kName[] = "merge_sweeps";

template <class F>
ShapeOf<F, 2> checked_shape(const auto& clouds, TensorOf<F> poses, TensorOf<F> lags,
                            double ego_radius) {
  const Checks<F> check(kName);
  const std::int64_t sweeps = check.in_range("the number of clouds", std::ssize(clouds), 1, 1024);
  check.that(ego_radius >= 0, "ego_radius must be at least 0, got ", ego_radius);
  TensorOf<F> newest = clouds[0];
  const Named<F> first{"the first cloud", newest}, matrices{"poses", poses}, times{"lags", lags};
  typename F::Int points = 0;
  for (const auto& each : clouds) {
    TensorOf<F> tensor = each;
    const Named<F> cloud{"each cloud", tensor};
    check_points(check, cloud);
    check.same_size(cloud, first, 1, "number of features");
    check.same_device(cloud, first);
    points = points + cloud.size(0);
  }
  check.rank(matrices, 3, "[sweeps, 3 or 4, 4]");
  const std::int64_t rows = F::known(matrices.size(1)).value_or(4);
  check.that((rows == 3 || rows == 4) && F::equal(matrices.size(2), 4),
             "poses must be [sweeps, 3 or 4, 4], got shape ", matrices.sizes());
  check.rank(times, 1, "[sweeps]");
  for (const Named<F> values : {matrices, times}) {
    check.floating(values);
    check.same_device(values, first);
    check.size_is(values, 0, sweeps, "one entry for each cloud");
  }
  return {points, first.size(1) + 1};
}

}  // namespace merge_sweeps

namespace point_cells {

inline constexpr char kName[] = "point_cells";

template <class F>
ShapeOf<F, 2> checked_shape(TensorOf<F> points, const VoxelGrid& grid) {
  check_points(Checks<F>(kName), {"points", points});
  checked_grid(kName, grid);
  return {F::sizes(points)[0], 3};
}

}  // namespace point_cells
}  // namespace percept::ops
