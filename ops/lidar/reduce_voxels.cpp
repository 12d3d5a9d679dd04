#include "ops/lidar/reduce_voxels.h"

#include "kernels_common/lidar/reduce_voxels.h"
#include "ops/overlap.h"

namespace percept::ops::reduce_voxels {
namespace {

using Allocate = std::function<Results(std::int64_t rows)>;

// Counts the voxels too, if there is a place for that.
dispatch::VoxelRuns runs_of(Context& context, const View<2>& coords, std::int64_t* voxels) {
  dispatch::VoxelRuns runs{dense_as(context, DType::kInt64, coords).at<const std::int64_t>(),
                           static_cast<int>(coords.size[0]), static_cast<int>(coords.size[1])};
  const int bits = std::min(8 * element_size(coords.dtype), 63);
  dispatch::find_runs_stub(context, {&runs, bits, voxels});
  return runs;
}

void reduce_into(Context& context, const View<2>& features, const View<2>& coords,
                 const Allocate& allocate, const Params& params, bool padded) {
  const Call call(context);
  const Checks check(kName);
  auto [rows, channels] = checked_shape<Views>(features, coords, padded);
  const auto runs =
      rows > 0 ? runs_of(context, coords, padded ? nullptr : &rows) : dispatch::VoxelRuns{};
  const Results out = allocate(rows);
  check_result(check, {"the reduced features", out.features}, Shape<2>{rows, channels},
               features.dtype);
  check_result(check, {"the voxels' coords", out.coords}, Shape<2>{rows, coords.size[1]},
               coords.dtype);
  check_result(check, {"voxels", out.voxels}, Shape<1>{coords.size[0]}, DType::kInt64);
  check_apart(check,
              {{"the reduced features", out.features},
               {"the voxels' coords", out.coords},
               {"voxels", out.voxels}},
              {{"features", features}, {"coords", coords}});
  fill(context, out.voxels, -1);
  if (rows == 0) return;

  const View<2> cells = dense_place(context, DType::kInt64, out.coords);
  dispatch::label_voxels_stub(
      context, {runs, rows, cells.at<std::int64_t>(), out.voxels.at<std::int64_t>()});
  copy_unless_same(context, cells, out.coords);
  if (channels == 0) return;
  const View<2> exact = dense_place(context, real_type(features.dtype), out.features);
  dispatch::reduce_voxels_stub(
      context, {runs, dense_as(context, exact.dtype, features), exact,
                params.reduce == Reduction::kMax, params.reduce == Reduction::kMean});
  copy_unless_same(context, exact, out.features);
}

}  // namespace

void run(Context& context, const View<2>& features, const View<2>& coords, const Results& out,
         const Params& params) {
  reduce_into(
      context, features, coords, [&](std::int64_t) { return out; }, params, true);
}

void run(Context& context, const View<2>& features, const View<2>& coords, const Allocate& allocate,
         const Params& params) {
  reduce_into(context, features, coords, allocate, params, false);
}

void backward(Context& context, const View<2>& grad, const View<2>& features, const View<1>& voxels,
              const View<2>& grad_features, const Params& params) {
  const Call call(context);
  check_result(Checks(kName), {"grad_features", grad_features},
               checked_gradient_shape<Views>(grad, features, voxels), features.dtype);
  check_apart(Checks(kName), {{"grad_features", grad_features}},
              {{"grad", grad}, {"features", features}, {"voxels", voxels}});
  if (grad.numel() == 0 || features.numel() == 0) return fill(context, grad_features);
  const View<2> exact = dense_place(context, real_type(features.dtype), grad_features);
  const bool is_max = params.reduce == Reduction::kMax;
  dispatch::reduce_voxels_backward_stub(
      context, {dense_as(context, DType::kInt64, voxels).at<const std::int64_t>(),
                dense_as(context, exact.dtype, grad),
                is_max ? dense_as(context, exact.dtype, features) : View<2>{}, exact, is_max,
                params.reduce == Reduction::kMean});
  copy_unless_same(context, exact, grad_features);
}

}  // namespace percept::ops::reduce_voxels
