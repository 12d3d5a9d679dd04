// groupwise_cost_volume.
#include "ops/cost_volume/groupwise.h"

#include <percept/cost_volume.h>

#include "aten_ext/cost_volume/empty_volume.h"
#include "aten_ext/cost_volume/map_gradients.h"
#include "aten_ext/registration.h"

namespace percept {
namespace aten {
namespace {

namespace groupwise = ops::groupwise_cost_volume;
using at::Tensor;

Tensor groupwise_forward(const Tensor& left, const Tensor& right, std::int64_t disparities,
                         std::int64_t groups, OptionalFormat format) {
  const groupwise::Params params{disparities, groups};
  const auto shape = groupwise::checked_shape<Tensors>(left, right, params);
  Tensor out = empty_stereo_volume(groupwise::kName, shape, left, format);
  compute_on(out, [&](Context& context) {
    groupwise::run(context, view_of<4>(left), view_of<4>(right), view_of<5>(out), params);
  });
  return out;
}

std::vector<Tensor> groupwise_backward(const Tensor& grad, const Tensor& left, const Tensor& right,
                                       std::int64_t disparities, std::int64_t groups,
                                       std::array<bool, 2> wanted) {
  const groupwise::Params params{disparities, groups};
  Checks(groupwise::kName)
      .gradient(grad, groupwise::checked_shape<Tensors>(left, right, params), {"left", left});
  return map_gradients(left, right, wanted, [&](Context& context, const ops::MapGradients& grads) {
    groupwise::backward(context, view_of<5>(grad), view_of<4>(left), view_of<4>(right), grads,
                        params);
  });
}

TORCH_LIBRARY_FRAGMENT(percept, m) {
  Operator(
      m,
      "groupwise_cost_volume.extended(Tensor left, Tensor right, int disparities, int groups=1, *, "
      "MemoryFormat? memory_format=None) -> Tensor")
      .kernel<groupwise_forward>()
      .gradient({.subject = "groupwise_cost_volume",
                 .backward = "_groupwise_cost_volume_backward",
                 .of = {"left", "right"},
                 .linear_in = {{"left"}, {"right"}}})
      .autocast(Cast::kNarrow, {"left", "right"})
      .batch_first()
      .released_with(4);

  Operator(m,
           "_groupwise_cost_volume_backward(Tensor grad, Tensor left, Tensor right, "
           "int disparities, int groups, bool[2] wanted) -> Tensor[]")
      .kernel<groupwise_backward>()
      .batch_first();
}

}  // namespace
}  // namespace aten

at::Tensor groupwise_cost_volume(const at::Tensor& left, const at::Tensor& right,
                                 std::int64_t disparities, std::int64_t groups,
                                 at::MemoryFormat memory_format) {
  static const auto op = aten::find_operator<decltype(aten::groupwise_forward)>(
      "percept::groupwise_cost_volume.extended");
  return op.call(left, right, disparities, groups, memory_format);
}

at::Tensor groupwise_cost_volume(const at::Tensor& left, const at::Tensor& right,
                                 std::int64_t disparities, std::int64_t groups) {
  return groupwise_cost_volume(left, right, disparities, groups, at::MemoryFormat::Contiguous);
}

}  // namespace percept
