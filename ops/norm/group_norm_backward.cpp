#include "ops/norm/group_norm.h"

namespace percept::ops::group_norm_act {

void backward(Context& context, const AnyView& grad, const Inputs& in, const Gradients& grads,
              const Params& params) {
  const Call call(context);
  const Checks check(kName);
  check_inputs<Views>(in, params.groups, params);
  check.gradient(grad, Views::sizes(in.x), {"x", in.x});
  for (const Named<Views> whole :
       {Named<Views>{"the gradient of x", grads.x}, {"the residual's gradient", grads.residual}}) {
    if (Views::is_given(whole.tensor))
      check.alike(whole, {"x", in.x}), check_no_repeats(check, whole);
  }
  check_channel_gradients(check, grads, in.x);
  check_gradients_apart(check, grads,
                        {{"grad", grad},
                         {"x", in.x},
                         {"residual", in.residual},
                         {"weight", in.weight},
                         {"bias", in.bias},
                         {"moments", in.moments}});
  if (in.x.numel() == 0) return fill(context, grads.weight), fill(context, grads.bias);

  const AnyView layout = layout_for(in.x), of_x = place_like(context, layout, grads.x),
                of_residual = place_like(context, layout, grads.residual);
  dispatch::group_norm_backward_stub(
      context, {kernel_inputs(context, layout, in, params, true),
                by_pixel(arranged_like(context, layout, grad)), by_pixel(of_x),
                by_pixel(of_residual), grads.weight, grads.bias});
  copy_unless_same(context, of_x, grads.x);
  copy_unless_same(context, of_residual, grads.residual);
}

}  // namespace percept::ops::group_norm_act
