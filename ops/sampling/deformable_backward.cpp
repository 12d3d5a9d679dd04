#include "ops/layout.h"
#include "ops/overlap.h"
#include "ops/sampling/deformable.h"

namespace percept::ops::deformable_attention {
namespace {

// Where the kernel writes the gradient of `model`: in the caller's view, unless its type differs.
template <int Rank>
View<Rank> place_of(Context& context, const AnyView& wanted, const View<Rank>& model) {
  if (!wanted) return {};
  return dense_place(context, model.dtype, reshaped(wanted, shape_of(model)));
}

}  // namespace

void backward(Context& context, const View<3>& grad, const View<4>& value, const Sizes& sizes,
              const AnyView& locations, const AnyView& weights, const Gradients& grads,
              const Params& params) {
  const Call call(context);
  const Checks check(kName);
  check.gradient(grad, result_shape(value, sizes, locations, weights, params), {"value", value});
  const auto check_gradient = [&](const char* name, const AnyView& wanted, const AnyView& of) {
    if (Views::is_given(wanted)) check_result(check, {name, wanted}, Views::sizes(of), of.dtype);
  };
  check_gradient("the value's gradient", grads.value, value);
  check_gradient("the locations' gradient", grads.locations, locations);
  check_gradient("the weights' gradient", grads.weights, weights);
  check_apart(check,
              {{"the value's gradient", grads.value},
               {"the locations' gradient", grads.locations},
               {"the weights' gradient", grads.weights}},
              {{"grad", grad},
               {"value", value},
               {"sizes", sizes.tensor},
               {"locations", locations},
               {"weights", weights}});
  const auto levels = kernel_levels(context, value, sizes, weights, params);
  if (value.numel() == 0 || weights.numel() == 0) {
    for (const AnyView& each : {AnyView(grads.value), grads.locations, grads.weights})
      fill(context, each);
    return;
  }
  if (!grads.value && !grads.locations && !grads.weights) return;

  const auto in = kernel_inputs(context, value, levels, locations, weights, params);
  const View<5> of_locations = place_of(context, grads.locations, in.locations);
  const View<4> of_weights = place_of(context, grads.weights, in.weights);
  dispatch::deformable_attention_backward_stub(
      context, {in, with_dense_rows(context, by_groups(grad, value)), packed(grads.value),
                of_locations, of_weights, params.deterministic});
  copy_unless_same(context, of_locations, reshaped(grads.locations, shape_of(of_locations)));
  copy_unless_same(context, of_weights, reshaped(grads.weights, shape_of(of_weights)));
}

}  // namespace percept::ops::deformable_attention
