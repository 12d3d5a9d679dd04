#include "ops/cost_volume/lookup.h"

namespace percept::ops {
namespace {

// As the kernels take it: absent if it is empty.
View<4> checked_gradient(const Checks<>& check, const char* name, const View<4>& grad,
                         const View<4>& map) {
  check_result_type(check, {name, grad}, map.size, map.dtype);
  if (grad.numel() == 0) return channels_last(nullptr, grad.dtype, shape_of(grad));
  if (is_channels_last(grad) && (grad.stride[1] == 1 || !is_contiguous(grad)))
    return channels_last(grad.data, grad.dtype, shape_of(grad));
  check.that(is_contiguous(grad), name, " must be contiguous or channels-last");
  return packed(grad);
}

// The kernel gives both slopes, in the type that the features are computed in.
void position_gradient(Context& context, const dispatch::LookupBackwardArgs& args,
                       const View<4>& wanted) {
  const DType real = real_type(args.f1.dtype);
  const bool fits = wanted.dtype == real && wanted.size[1] == 2;
  View<4> slopes = fits ? packed(wanted)
                        : scratch_view(context, real,
                                       Shape<4>{wanted.size[0], 2, wanted.size[2], wanted.size[3]});
  dispatch::lookup_position_grad_stub(context, {args, args.grad, slopes});
  slopes.size[1] = wanted.size[1];
  copy_unless_same(context, slopes, wanted);
}

}  // namespace

void lookup::backward(Context& context, const View<6>& grad, const View<4>& f1, Levels levels,
                      const View<4>& position, const LookupGradients& grads, const Params& params) {
  const Call call(context);
  const Checks check(params.name());
  const bool wants_position = Views::is_given(grads.position);
  check_backward<Views>(grad, f1, levels, position, params, wants_position);
  check.that(grads.levels.empty() || grads.levels.size() == levels.size(), "all ", levels.size(),
             " levels or none must have a gradient, got ", grads.levels.size());
  if (wants_position) {
    check.floating({params.position_name(), position});
    check_result(check, {"the positions' gradient", grads.position}, position.size, position.dtype);
  }
  dispatch::LookupBackwardArgs args{
      {}, with_taps_y_first(grad, params), {}, {}, grads.deterministic};
  if (Views::is_given(grads.f1))
    args.grad_f1 = checked_gradient(check, "the gradient of f1", grads.f1, f1);
  for (std::size_t l = 0; l < grads.levels.size(); ++l) {
    args.grad_levels[l] =
        checked_gradient(check, "each level's gradient", grads.levels[l], levels[l]);
  }
  if (grad.numel() == 0) {
    for (const View<4>& of_level : grads.levels) fill(context, of_level);
    return;
  }
  static_cast<dispatch::LookupInputs&>(args) = kernel_inputs(context, f1, levels, position, params);
  if ((grads.f1 || !grads.levels.empty()) && f1.size[1] > 0)
    dispatch::lookup_backward_stub(context, args);
  if (wants_position) position_gradient(context, args, grads.position);
}

void sample_cost_volume::backward(Context& context, const View<5>& grad, const View<4>& f1,
                                  const View<4>& f2, const View<4>& offset,
                                  const LookupGradients& grads, const Params& params) {
  const auto general = lookup::Params::of(params);
  Checks(general.name()).gradient(grad, result_shape(f1, f2, offset, params), {"f1", f1});
  const lookup::Levels levels(&f2, 1);
  lookup::backward(context,
                   unflattened(grad, 1, lookup::checked_shape<Views>(f1, levels, offset, general)),
                   f1, levels, offset, grads, general);
}

void pyramid::backward(Context& context, const View<4>& grad, const View<4>& f1, Levels levels,
                       const View<4>& coords, const LookupGradients& grads, const Params& params) {
  const auto general = lookup::Params::of(params);
  Checks(general.name()).gradient(grad, result_shape(f1, levels, coords, params), {"f1", f1});
  lookup::backward(context,
                   unflattened(grad, 1, lookup::checked_shape<Views>(f1, levels, coords, general)),
                   f1, levels, coords, grads, general);
}

}  // namespace percept::ops
