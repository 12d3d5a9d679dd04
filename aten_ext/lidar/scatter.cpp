// scatter_pillars.
#include "ops/lidar/scatter.h"

#include <percept/lidar.h>

#include "aten_ext/bridge.h"
#include "aten_ext/registration.h"

namespace percept {
namespace aten {
namespace {

namespace scatter = ops::scatter_pillars;
using at::Tensor;

// NOLINTNEXTLINE(performance-unnecessary-value-param): the dispatcher passes a SymInt so
Tensor forward(const Tensor& features, const Tensor& coords, c10::SymInt batch,
               c10::SymIntArrayRef grid) {
  const auto shape =
      scatter::checked_shape<Tensors>(features, coords, batch, {grid.data(), grid.size()});
  Tensor canvas = empty_result(shape, features.options());
  compute_on(canvas, [&](Context& context) {
    scatter::run(context, view_of<2>(features), view_of<2>(coords), view_of<4>(canvas));
  });
  return canvas;
}

Tensor backward(const Tensor& grad, const Tensor& coords) {
  const auto shape = scatter::checked_gradient_shape<Tensors>(grad, coords);
  Tensor rows = empty_result(shape, grad.options());
  compute_on(rows, [&](Context& context) {
    scatter::backward(context, view_of<4>(grad), view_of<2>(coords), view_of<2>(rows));
  });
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
