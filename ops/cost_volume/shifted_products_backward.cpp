// The gradients of the shifted products and of the volumes made of them. They are apart from the
// forward passes, so that a program that only infers links none of their kernels.
#include "ops/cost_volume/correlation.h"
#include "ops/cost_volume/groupwise.h"

namespace percept::ops {

void shifted_products::backward(Context& context, const View<5>& grad, const View<4>& f1,
                                const View<4>& f2, const MapGradients& grads,
                                const Params& params) {
  if (!grads.first && !grads.second) return;
  dispatch::shifted_products_backward_stub(
      context, {with_dense_rows(context, f1), with_dense_rows(context, f2), params.ascending(),
                params.factor(f1), params.in_ascending_order(with_dense_rows(context, grad)),
                packed(grads.first), packed(grads.second)});
}

void correlation::backward(Context& context, const View<5>& grad, const View<4>& f1,
                           const View<4>& f2, const MapGradients& grads, const Params& params) {
  const Call call(context);
  const Checks check(kName);
  check.gradient(grad, checked_shape<Views>(f1, f2, params), {"f1", f1});
  check_gradients(check, grads, shape_of(f1), f1.dtype);
  if (f1.numel() == 0) return;
  if (is_plain(params))
    return shifted_products::backward(context, grad, f1, f2, grads, shifts_of(params));

  const View<5> of_products = scratch_products(context, f1, params);
  const DType type = of_products.dtype;
  sum_boxes(context, dense_as(context, grad.dtype, grad), of_products, params, true);
  const auto place = [&](const View<4>& map) {
    return map ? dense_place(context, type, map) : map;
  };
  const MapGradients summed{place(grads.first), place(grads.second)};
  shifted_products::backward(context, of_products, converted(context, type, f1),
                             converted(context, type, f2), summed, shifts_of(params));
  copy_unless_same(context, summed.first, grads.first);
  copy_unless_same(context, summed.second, grads.second);
}

void groupwise_cost_volume::backward(Context& context, const View<5>& grad, const View<4>& left,
                                     const View<4>& right, const MapGradients& grads,
                                     const Params& params) {
  const Call call(context);
  const Checks check(kName);
  check.gradient(grad, checked_shape<Views>(left, right, params), {"left", left});
  check_gradients(check, grads, shape_of(left), left.dtype);
  if (left.numel() == 0) return;
  const auto grouped = [&](const auto& view) {
    return groups_as_images(context, view, params.groups);
  };
  shifted_products::backward(context, grouped(grad), grouped(left), grouped(right),
                             {grouped(packed(grads.first)), grouped(packed(grads.second))},
                             shifts_of(params));
}

}  // namespace percept::ops
