#include "ops/cost_volume/lookup.h"
#include "ops/overlap.h"

namespace percept::ops {
namespace lookup {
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

// Where a kernel leaves both slopes, in the type that `features` are computed in.
View<5> slopes_for(Context& context, DType features, const View<5>& wanted) {
  Shape<5> shape = shape_of(wanted);
  const bool fits = wanted.dtype == real_type(features) && shape[2] == 2;
  shape[2] = 2;
  return fits ? packed(wanted) : scratch_view(context, real_type(features), shape);
}

}  // namespace

void windows_backward(Context& context, dispatch::LookupBackwardArgs& all, const View<4>& grad,
                      const View<5>& slopes, const Params& params) {
  const std::int64_t calls = is_better_planar(context, all, params) ? 1 : params.groups;
  for (std::int64_t group = 0; group < calls; ++group) {
    const Call of_group(context);
    dispatch::LookupBackwardArgs args{group_inputs(all, group, calls),
                                      group_volume(grad, group, calls, all, params),
                                      part_of(all.grad_f1, 1, group, calls),
                                      {},
                                      all.deterministic};
    for (int l = 0; l < all.level_count; ++l)
      args.grad_levels[l] = part_of(all.grad_levels[l], 1, group, calls);
    if (wants_features(all)) dispatch::lookup_backward_stub(context, args);
    if (slopes) dispatch::lookup_position_grad_stub(context, {args, args.grad, slopes, group > 0});
  }
}

void backward(Context& context, const View<4>& grad, const Inputs& inputs, const Gradients& grads,
              const Params& params, Backward* kernels) {
  constexpr char kOfQuery[] = "the first gradient", kOfMap[] = "a map's gradient",
                 kOfCoords[] = "the positions' gradient";
  const Call call(context);
  const Names& names = params.names();
  const Checks check(names.op);
  const bool wants_coords = Views::is_given(grads.coords);
  check_backward<Views>(grad, inputs, params, wants_coords);
  if (wants_coords) {
    check.floating({names.coords, inputs.coords});
    check_result(check, {kOfCoords, grads.coords}, Views::sizes(inputs.coords),
                 inputs.coords.dtype);
  }
  check.that(grads.maps.empty() || grads.maps.size() == inputs.maps.size(), "all ",
             inputs.maps.size(), " levels or none must have a gradient, got ", grads.maps.size());
  dispatch::LookupBackwardArgs args{};
  args.deterministic = grads.deterministic;
  if (Views::is_given(grads.query))
    args.grad_f1 = checked_gradient(check, kOfQuery, grads.query, inputs.query);
  for (std::size_t l = 0; l < grads.maps.size(); ++l)
    args.grad_levels[l] = checked_gradient(check, kOfMap, grads.maps[l], inputs.maps[l]);
  check_apart(check, {{kOfQuery, grads.query}, {kOfMap, grads.maps}, {kOfCoords, grads.coords}},
              {{"grad", grad},
               {names.query, inputs.query},
               {names.a_map, inputs.maps},
               {names.coords, inputs.coords},
               {"query_index", inputs.query_index},
               {"map_index", inputs.map_index}});
  if (grad.numel() == 0) {
    fill(context, grads.query);
    for (const View<4>& of_map : grads.maps) fill(context, of_map);
    return;
  }

  static_cast<dispatch::LookupInputs&>(args) = kernel_inputs(context, inputs, params);
  const View<5> wanted = with_centres(grads.coords);
  View<5> slopes = wanted ? slopes_for(context, grad.dtype, wanted) : View<5>{};
  kernels(context, args, with_dense_rows(context, grad), slopes, params);
  slopes.size[2] = wanted.size[2];
  copy_unless_same(context, slopes, wanted);
}

}  // namespace lookup

void pyramid::backward(Context& context, const View<4>& grad, const View<4>& f1, Levels levels,
                       const View<4>& coords, const LookupGradients& grads, const Params& params) {
  lookup::backward(context, grad, {f1, levels, coords},
                   {grads.f1, grads.levels, grads.position, grads.deterministic},
                   lookup::Params::of(params), lookup::windows_backward);
}

}  // namespace percept::ops
