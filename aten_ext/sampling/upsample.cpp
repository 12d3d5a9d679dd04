// convex_upsample.
#include "ops/sampling/upsample.h"

#include <percept/sampling.h>

#include "aten_ext/described.h"
#include "aten_ext/sampling/softmax_derivative.h"

namespace percept {
namespace aten {
namespace {

using at::Tensor;
using Upsample = ops::convex_upsample::Description<Tensors>;

Gradients upsample_backward(const Upsample& op, const Viewable& grad, std::array<bool, 2> wanted) {
  const auto shape = ops::convex_upsample::checked_shape<Tensors>(op.input, op.weights);
  Checks(Upsample::kName).gradient(grad, shape, {"input", op.input});
  Gradients grads(2);
  if (wanted[0]) grads[0] = empty_result(op.input.sym_sizes(), op.input.options());
  if (wanted[1]) grads[1] = empty_result_like(op.weights);
  compute_on(grad, [&](Context& context) {
    ops::convex_upsample::backward(context, grad, op.input, op.weights, {grads[0], grads[1]},
                                   op.params);
  });
  return grads;
}

Values upsample_second_derivative(const Request& request) {
  constexpr std::int64_t kNine = dispatch::kUpsampleNeighbours;
  const Tensor z = tensor_in(request.arguments, "weights");
  return differentiate_through_softmax(
      request, "input", {z.sym_size(0), kNine, z.sym_size(1) / kNine, z.sym_size(2), z.sym_size(3)},
      1);
}

TORCH_LIBRARY_FRAGMENT(percept, m) {
  define<Upsample>(m)
      .gradient({.subject = "convex_upsample",
                 .backward = "_convex_upsample_backward",
                 .of = {"input", "weights"},
                 .linear_in = {{"input"}, {"weights"}},
                 .second = upsample_second_derivative})
      .batch_first();
  define_backward(m, upsample_backward).batch_first();
}

}  // namespace
}  // namespace aten

at::Tensor convex_upsample(const at::Tensor& input, const at::Tensor& weights, double scale,
                           bool softmax) {
  static const auto op = aten::find_operator<decltype(convex_upsample)>("percept::convex_upsample");
  return op.call(input, weights, scale, softmax);
}

}  // namespace percept
