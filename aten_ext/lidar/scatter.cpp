// scatter_pillars.
#include <percept/lidar.h>

#include "aten_ext/bridge.h"
#include "aten_ext/checks.h"
#include "aten_ext/registration.h"
#include "dispatch/stubs/lidar/pillars.h"
#include "dispatch/stubs/lidar/voxelize.h"

namespace percept {
namespace aten {
namespace {

using at::Tensor;

void check_coords(const Checks& check, const Tensor& coords, Named values) {
  const Named cells{"coords", coords};
  check.floating(values);
  check.size_at_most(values, 1, 1 << 24, "number of channels");
  check.rank(cells, 2, "[V, 4]");
  check.size_is(cells, 1, 4, "the columns b, z, y and x");
  check.size_at_most(cells, 0, dispatch::kMaxPoints, "length");
  check.integral(cells);
  check.same_device(cells, values);
}

// Both are contiguous.
void move(const Tensor& features, const Tensor& canvas, const Tensor& coords, bool backward) {
  const Tensor cells = dense_int32(coords);
  const std::int64_t channels = canvas.size(1), area = canvas.size(2) * canvas.size(3);
  run(dispatch::scatter_stub, canvas,
      {view_of<2>(features), view_of<3>(canvas.view({-1, channels, area})),
       cells.const_data_ptr<std::int32_t>(), static_cast<int>(canvas.size(2)),
       static_cast<int>(canvas.size(3)), backward});
}

Tensor forward(const Tensor& features, const Tensor& coords, c10::SymInt batch,
               c10::SymIntArrayRef grid) {
  const Checks check("scatter_pillars");
  check.rank({"features", features}, 2, "[V, C]");
  check_coords(check, coords, {"features", features});
  check.same_size({"coords", coords}, {"features", features}, 0, "length");
  check.that(grid.size() == 2, "grid_size must be (ny, nx), got ", grid);
  check.in_range("batch_size", batch.maybe_as_int().value_or(0), 0, INT32_MAX);
  for (const c10::SymInt& side : grid)
    check.in_range("grid_size", side.maybe_as_int().value_or(0), 0, dispatch::kMaxGridSide);
  Tensor canvas =
      empty_result({std::move(batch), features.sym_size(1), grid[0], grid[1]}, features.options());
  if (!canvas.is_meta() && canvas.numel() > 0) move(features.contiguous(), canvas, coords, false);
  return canvas;
}

Tensor backward(const Tensor& grad, const Tensor& coords) {
  const Checks check("_scatter_pillars_backward");
  check.rank({"grad", grad}, 4, "[B, C, ny, nx]");
  check_coords(check, coords, {"grad", grad});
  for (const int dim : {2, 3})
    check.size_at_most({"grad", grad}, dim, dispatch::kMaxGridSide, "grid");
  Tensor rows = empty_result({coords.sym_size(0), grad.sym_size(1)}, grad.options());
  if (rows.is_meta() || rows.numel() == 0) return rows;
  if (grad.numel() == 0) return rows.zero_();
  move(rows, dense_as(grad.scalar_type(), grad), coords, true);
  return rows;
}

void recall_canvas(Values& call) {
  const Tensor canvas = tensor_in(call, "grad");
  call["batch_size"] = canvas.sym_size(0), call["grid_size"] = canvas.sym_sizes().slice(2);
}

TORCH_LIBRARY_FRAGMENT(percept, m) {
  Operator(
      m,
      "scatter_pillars(Tensor features, Tensor coords, SymInt batch_size, SymInt[2] grid_size) "
      "-> Tensor")
      .kernel<forward>()
      .gradient({.subject = "scatter_pillars",
                 .backward = "_scatter_pillars_backward",
                 .of = {"features"},
                 .linear_in = {{"features"}},
                 .for_forward = recall_canvas});
  Operator(m, "_scatter_pillars_backward(Tensor grad, Tensor coords) -> Tensor").kernel<backward>();
}

}  // namespace
}  // namespace aten

at::Tensor scatter_pillars(const at::Tensor& features, const at::Tensor& coords,
                           std::int64_t batch_size, at::IntArrayRef grid_size) {
  static const auto op = aten::find_operator<decltype(aten::forward)>("percept::scatter_pillars");
  return op.call(features, coords, batch_size, c10::fromIntArrayRefSlow(grid_size));
}

}  // namespace percept
