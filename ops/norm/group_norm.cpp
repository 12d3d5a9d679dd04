#include "ops/norm/group_norm.h"
#include "ops/overlap.h"

namespace percept::ops::group_norm_act {

AnyView layout_for(const AnyView& x) {
  AnyView layout = x;
  const std::int64_t image = x.numel() / x.size[0], pixels = image / x.size[1];
  const bool last = x.stride[1] == 1, first = x.size[1] == 1 || x.stride[1] == pixels;
  if (has_no_gaps(x) && (x.size[0] == 1 || x.stride[0] == image) && (first || last)) return layout;
  std::int64_t stride = last ? x.size[1] : 1;
  for (int dim = x.rank - 1; dim > 1; stride *= x.size[dim--]) layout.stride[dim] = stride;
  layout.stride[0] = image, layout.stride[1] = last ? 1 : pixels;
  return layout;
}

View<3> by_pixel(const AnyView& dense) {
  if (!dense) return {};
  const std::int64_t channels = dense.size[1], pixels = dense.numel() / dense.size[0] / channels;
  View<3> view = reshaped(dense, Shape<3>{dense.size[0], channels, pixels});
  if (dense.stride[1] == 1) view.stride[1] = 1, view.stride[2] = channels;
  return view;
}

dispatch::GroupNormInputs kernel_inputs(Context& context, const AnyView& layout, const Inputs& in,
                                        const Params& params, bool backward) {
  dispatch::GroupedMap map{by_pixel(arranged_like(context, layout, in.x)), params.groups, nullptr};
  if (in.moments) {
    map.moments = dense_as(context, DType::kFloat64, in.moments).at<dispatch::Moments>();
  } else if (!map.has_small_groups(context.device, backward)) {
    map.moments = context.scratch<dispatch::Moments>(map.images() * map.groups);
    dispatch::group_moments_stub(context, map);
  }
  return {map,
          by_pixel(arranged_like(context, layout, in.residual)),
          in.weight,
          in.bias,
          params.eps,
          for_kernels(params.activation),
          for_kernels(params.residual_activation),
          params.negative_slope};
}

void measure(Context& context, const AnyView& x, View<3> moments) {
  const Call call(context);
  const std::int64_t groups = moments.size[1];
  check_result(Checks(kName), {"moments", moments}, checked_moments_shape<Views>(x, groups),
               DType::kFloat64);
  check_apart(Checks(kName), {{"moments", moments}}, {{"x", x}});
  if (x.numel() == 0) return fill(context, moments);
  dispatch::group_moments_stub(context, {by_pixel(arranged_like(context, layout_for(x), x)), groups,
                                         moments.at<dispatch::Moments>()});
}

void run(Context& context, const Inputs& in, const AnyView& out, const Params& params) {
  const Call call(context);
  const Checks check(kName);
  check_inputs<Views>(in, params.groups, params);
  check.alike({"out", out}, {"x", in.x});
  if (out.numel() == 0) return;
  check_no_repeats(check, {"out", out});
  check_apart(check, {{"out", out}},
              {{"x", in.x, InPlace::kAllowed},
               {"residual", in.residual, InPlace::kAllowed},
               {"weight", in.weight},
               {"bias", in.bias},
               {"moments", in.moments}});

  const AnyView layout = layout_for(in.x), place = place_like(context, layout, out);
  dispatch::group_norm_stub(context,
                            {kernel_inputs(context, layout, in, params, false), by_pixel(place)});
  copy_unless_same(context, place, out);
}

}  // namespace percept::ops::group_norm_act
