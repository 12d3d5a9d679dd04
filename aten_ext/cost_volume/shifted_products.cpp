// Decomposed programs that release 0.1 saved name these in place of correlation and the group-wise
// volume.
#include "ops/cost_volume/shifted_products.h"

#include "aten_ext/cost_volume/map_gradients.h"
#include "aten_ext/registration.h"

namespace percept::aten {
namespace {

namespace shifted = ops::shifted_products;
using at::IntArrayRef;
using at::Tensor;

shifted::Params shifted_params(IntArrayRef first, IntArrayRef step, IntArrayRef count, double scale,
                               bool mean) {
  return {pair_of(shifted::kName, "first", first), pair_of(shifted::kName, "step", step),
          pair_of(shifted::kName, "count", count), scale, mean};
}

Tensor shifted_forward(const Tensor& f1, const Tensor& f2, IntArrayRef first, IntArrayRef step,
                       IntArrayRef count, double scale, bool mean) {
  const auto params = shifted_params(first, step, count, scale, mean);
  const auto shape = shifted::checked_shape<Tensors>(f1, f2, params);
  Tensor out = empty_result(shape, f1.options());
  compute_on(out, [&](Context& context) {
    shifted::run(context, view_of<4>(f1), view_of<4>(f2), view_of<5>(out), params);
  });
  return out;
}

std::vector<Tensor> shifted_backward(const Tensor& grad, const Tensor& f1, const Tensor& f2,
                                     IntArrayRef first, IntArrayRef step, IntArrayRef count,
                                     double scale, bool mean, std::array<bool, 2> wanted) {
  const auto params = shifted_params(first, step, count, scale, mean);
  Checks(shifted::kName)
      .gradient(grad, shifted::checked_shape<Tensors>(f1, f2, params), {"f1", f1});
  return map_gradients(f1, f2, wanted, [&](Context& context, const ops::MapGradients& grads) {
    shifted::backward(context, view_of<5>(grad), view_of<4>(f1), view_of<4>(f2), grads, params);
  });
}

TORCH_LIBRARY_FRAGMENT(percept, m) {
  Operator(m,
           "_shifted_products(Tensor f1, Tensor f2, int[2] first, int[2] step, int[2] count, "
           "float scale, bool mean) -> Tensor")
      .kernel<shifted_forward>()
      .gradient({.subject = "correlation or groupwise_cost_volume",
                 .backward = "_shifted_products_backward",
                 .of = {"f1", "f2"},
                 .linear_in = {{"f1"}, {"f2"}}})
      .batch_first();

  Operator(
      m,
      "_shifted_products_backward(Tensor grad, Tensor f1, Tensor f2, int[2] first, int[2] step, "
      "int[2] count, float scale, bool mean, bool[2] wanted) -> Tensor[]")
      .kernel<shifted_backward>()
      .batch_first();
}

}  // namespace
}  // namespace percept::aten
