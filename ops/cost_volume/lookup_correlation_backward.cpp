#include "kernels_common/cost_volume/sweep.h"
#include "ops/cost_volume/lookup.h"

namespace percept::ops {

void lookup::windows_or_sweep_backward(Context& context, dispatch::LookupBackwardArgs& args,
                                       const View<4>& grad, const View<5>& slopes,
                                       const Params& params) {
  if (!is_sweep(params) || is_better_planar(context, args, params))
    return windows_backward(context, args, grad, slopes, params);
  args.grad = sweep_volume(dense_as(context, grad.dtype, grad), args, params);
  if (wants_features(args)) dispatch::sweep_backward_stub(context, args);
  if (slopes) dispatch::sweep_position_grad_stub(context, {args, args.grad, slopes});
}

void lookup_correlation::backward(Context& context, const View<4>& grad, const Inputs& in,
                                  const Gradients& grads, const Params& params) {
  lookup::backward(context, grad, {in.query, in.maps, in.coords, in.query_index, in.map_index},
                   {grads.query, grads.maps, grads.coords, grads.deterministic}, {params},
                   lookup::windows_or_sweep_backward);
}

void sample_cost_volume::backward(Context& context, const View<5>& grad, const View<4>& f1,
                                  const View<4>& f2, const View<4>& offset,
                                  const LookupGradients& grads, const Params& params) {
  const Call call(context);
  Checks(lookup::kSampleNames.op).gradient(grad, result_shape(f1, f2, offset, params), {"f1", f1});
  const bool joins = grad.size[1] == 1 || grad.stride[1] == grad.size[2] * grad.stride[2];
  lookup::backward(context, with_taps_joined(joins ? grad : dense_as(context, grad.dtype, grad)),
                   {f1, {&f2, 1}, offset},
                   {grads.f1, grads.levels, grads.position, grads.deterministic},
                   lookup::Params::of(params), lookup::windows_or_sweep_backward);
}

}  // namespace percept::ops
