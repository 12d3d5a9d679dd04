// voxelize and pillar_features, which share a grid.
#include <percept/lidar.h>

#include <cmath>

#include "aten_ext/bridge.h"
#include "aten_ext/checks.h"
#include "aten_ext/registration.h"
#include "dispatch/stubs/lidar/pillars.h"
#include "dispatch/stubs/lidar/voxelize.h"

namespace percept {
namespace aten {
namespace {

using at::Tensor;
using Doubles = at::ArrayRef<double>;

constexpr int kMaxFeatures = 1 << 10, kMaxVoxelPoints = 1 << 20;  // a voxel's elements fit an int

dispatch::VoxelGrid grid_of(const Checks& check, Doubles voxel_size, Doubles range) {
  check.that(voxel_size.size() == 3, "voxel_size must be (x, y, z), got ", voxel_size);
  check.that(range.size() == 6, "point_range must be the low (x, y, z) and the high, got ", range);
  dispatch::VoxelGrid grid{};
  for (int axis = 0; axis < 3; ++axis) {
    grid.low[axis] = static_cast<float>(range[axis]);
    grid.step[axis] = static_cast<float>(voxel_size[axis]);
    check.that(grid.step[axis] > 0, "voxel_size must be positive, got ", voxel_size);
    const float cells = std::nearbyint(grid.position(static_cast<float>(range[axis + 3]), axis));
    check.that(cells >= 1 && cells <= dispatch::kMaxGridSide, "point_range ", range,
               " and voxel_size ", voxel_size, " must give from 1 to ", dispatch::kMaxGridSide,
               " cells along ", "xyz"[axis], ", got ", cells);
    grid.size[axis] = static_cast<int>(cells);
  }
  return grid;
}

void check_features(const Checks& check, Named points) {
  check.that(points.tensor.sym_size(-1).maybe_as_int().value_or(3) >= 3, points.name,
             " must have at least x, y and z, got shape ", points.tensor.sym_sizes());
  check.size_at_most(points, -1, kMaxFeatures, "number of features");
}

std::tuple<Tensor, Tensor, Tensor> group(const Tensor& points, Doubles voxel_size, Doubles range,
                                         std::int64_t max_points, std::int64_t max_voxels,
                                         bool padded) {
  const Checks check("voxelize");
  check.rank({"points", points}, 2, "[N, F]");
  check.that(points.dtype() == at::kFloat, "points must be float32, got ", points.scalar_type());
  check_features(check, {"points", points});
  check.size_at_most({"points", points}, 0, dispatch::kMaxPoints, "length");
  const dispatch::VoxelGrid grid = grid_of(check, voxel_size, range);
  const int per_voxel = check.in_range("max_points", max_points, 1, kMaxVoxelPoints);
  const int most = check.in_range("max_voxels", max_voxels, 1, INT32_MAX);

  Tensor voxels, coords, counts;
  auto allocate = [&](int rows) {
    voxels = empty_result({rows, max_points, points.sym_size(1)}, points.options());
    coords = empty_result({rows, 3}, points.options().dtype(at::kInt));
    counts = empty_result({rows}, coords.options());
    if (points.is_meta()) return dispatch::Voxels{};
    return dispatch::Voxels{voxels.mutable_data_ptr<float>(),
                            coords.mutable_data_ptr<std::int32_t>(),
                            counts.mutable_data_ptr<std::int32_t>(), rows};
  };
  if (points.is_meta() || points.size(0) == 0) {
    allocate(padded ? most : 0);
    return {voxels.zero_(), coords.fill_(-1), counts.zero_()};
  }
  const Tensor dense = points.contiguous();
  run(dispatch::voxelize_stub, dense,
      {dense.const_data_ptr<float>(), static_cast<int>(dense.size(0)),
       static_cast<int>(dense.size(1)), grid, per_voxel, most, padded,
       [](int rows, void* state) { return (*static_cast<decltype(allocate)*>(state))(rows); },
       &allocate});
  return {voxels, coords, counts};
}

Tensor decorate(const Tensor& voxels, const Tensor& coords, const Tensor& counts,
                Doubles voxel_size, Doubles range) {
  const Checks check("pillar_features");
  const Named input{"voxels", voxels};
  check.rank(input, 3, "[V, max_points, F]");
  check.floating(input);
  check_features(check, input);
  check.size_at_most(input, 0, dispatch::kMaxPoints, "length");
  check.size_at_most(input, 1, kMaxVoxelPoints, "number of points");
  check.rank({"coords", coords}, 2, "[V, 3]");
  check.that(coords.sym_size(1) == 3 || coords.sym_size(1) == 4,
             "coords must be (z, y, x) or (b, z, y, x), got shape ", coords.sym_sizes());
  check.rank({"counts", counts}, 1, "[V]");
  for (const Named integers : {Named{"coords", coords}, Named{"counts", counts}}) {
    check.integral(integers);
    check.same_size(integers, input, 0, "length");
    check.same_device(integers, input);
  }
  grid_of(check, voxel_size, range);

  const at::ScalarType real = real_type(voxels);
  const auto size = voxels.sym_sizes();
  const Tensor out = empty_result({size[0], size[1], size[2] + dispatch::kAddedFeatures},
                                  voxels.options().dtype(real));
  if (!out.is_meta() && out.numel() > 0) {
    const Tensor dense = dense_as(real, voxels), cells = dense_int32(coords.slice(1, -3)),
                 sizes = dense_int32(counts);
    run(dispatch::pillar_features_stub, out,
        {view_of<3>(dense),
         view_of<3>(out),
         cells.const_data_ptr<std::int32_t>(),
         sizes.const_data_ptr<std::int32_t>(),
         {range[0], range[1], range[2]},
         {voxel_size[0], voxel_size[1], voxel_size[2]}});
  }
  return out.to(voxels.scalar_type());
}

TORCH_LIBRARY_FRAGMENT(percept, m) {
  Operator(m,
           "voxelize(Tensor points, float[] voxel_size, float[] point_range, int max_points, "
           "int max_voxels, *, bool padded=False) -> (Tensor voxels, Tensor coords, Tensor counts)")
      .data_dependent_kernel<group>()
      .no_gradient();
  Operator(m,
           "pillar_features(Tensor voxels, Tensor coords, Tensor counts, "
           "float[] voxel_size, float[] point_range) -> Tensor")
      .kernel<decorate>()
      .no_gradient();
}

}  // namespace
}  // namespace aten

std::tuple<at::Tensor, at::Tensor, at::Tensor> voxelize(const at::Tensor& points,
                                                        aten::Doubles voxel_size,
                                                        aten::Doubles point_range,
                                                        std::int64_t max_points,
                                                        std::int64_t max_voxels, bool padded) {
  static const auto op = aten::find_operator<decltype(voxelize)>("percept::voxelize");
  return op.call(points, voxel_size, point_range, max_points, max_voxels, padded);
}

at::Tensor pillar_features(const at::Tensor& voxels, const at::Tensor& coords,
                           const at::Tensor& counts, aten::Doubles voxel_size,
                           aten::Doubles point_range) {
  static const auto op = aten::find_operator<decltype(pillar_features)>("percept::pillar_features");
  return op.call(voxels, coords, counts, voxel_size, point_range);
}

}  // namespace percept
