// concat_cost_volume.
#include "dispatch/stubs/cost_volume/concat.h"

#include <percept/cost_volume.h>

#include "aten_ext/bridge.h"
#include "aten_ext/cost_volume/feature_maps.h"
#include "aten_ext/registration.h"

namespace percept {
namespace aten {
namespace {

using at::Tensor;

Tensor concat_forward(const Tensor& left, const Tensor& right, std::int64_t disparities) {
  const Checks check("concat_cost_volume");
  check_feature_pair(check, {"left", left}, {"right", right});
  check.in_range("disparities", disparities, 1, dispatch::kMaxShifts);
  const auto size = left.sym_sizes();
  Tensor out = empty_result({size[0], size[1] * 2, disparities, size[2], size[3]}, left.options());
  if (out.is_meta() || out.numel() == 0) return out;
  run(dispatch::concat_stub, left,
      {view_of<4>(with_dense_rows(left)), view_of<4>(with_dense_rows(right)), view_of<5>(out)});
  return out;
}

std::tuple<Tensor, Tensor> concat_backward(const Tensor& grad) {
  const Checks check("_concat_cost_volume_backward");
  check.rank({"grad", grad}, 5, "[B, 2C, D, H, W]");
  check.floating({"grad", grad});
  const auto size = grad.sym_sizes();
  check.that(size[1] % 2 == 0 && size[2] > 0, "grad must be [B, 2C, D, H, W], got shape ", size);
  const c10::SymDimVector shape{size[0], size[1] / 2, size[3], size[4]};
  Tensor left = empty_result(shape, grad.options()), right = empty_result(shape, grad.options());
  if (!grad.is_meta() && grad.numel() > 0) {
    run(dispatch::concat_backward_stub, grad,
        {view_of<4>(left), view_of<4>(right), view_of<5>(with_dense_rows(grad))});
  }
  return {left, right};
}

TORCH_LIBRARY_FRAGMENT(percept, m) {
  Operator(m, "concat_cost_volume(Tensor left, Tensor right, int disparities) -> Tensor")
      .kernel<concat_forward>()
      .gradient({.subject = "concat_cost_volume",
                 .backward = "_concat_cost_volume_backward",
                 .of = {"left", "right"},
                 .linear_in = {{"left", "right"}},
                 .for_forward =
                     [](Values& call) { call["disparities"] = tensor_in(call, "grad").size(2); }})
      .autocast(Cast::kNarrow, {"left", "right"})
      .batch_first();

  Operator(m, "_concat_cost_volume_backward(Tensor grad) -> (Tensor, Tensor)")
      .kernel<concat_backward>()
      .batch_first();
}

}  // namespace
}  // namespace aten

at::Tensor concat_cost_volume(const at::Tensor& left, const at::Tensor& right,
                              std::int64_t disparities) {
  static const auto op =
      aten::find_operator<decltype(aten::concat_forward)>("percept::concat_cost_volume");
  return op.call(left, right, disparities);
}

}  // namespace percept
