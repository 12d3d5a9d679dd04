#include "ops/sampling/bilinear.h"

namespace percept::ops::bilinear {
namespace {

View<4> ones_for(Context& context, const Sites& sites, DType real) {
  const View<1> one = scratch_view(context, real, Shape<1>{1});
  fill(context, one, 1);
  return {one.data, real, {sites.positions.size[0], 1, sites.height, sites.width}, {}};
}

}  // namespace

Sites sites_of_flow(Context& context, const View<4>& flow, const View<4>& image, Padding padding) {
  return {.positions = converted(context, real_type(flow.dtype), flow),
          .height = static_cast<int>(flow.size[2]),
          .width = static_cast<int>(flow.size[3]),
          .image_height = static_cast<int>(image.size[2]),
          .image_width = static_cast<int>(image.size[3]),
          .clamps = padding == Padding::kBorder};
}

Sites sites_of_patches(Context& context, const View<3>& coords, const View<4>& image,
                       const sample_patches::Params& params) {
  Sites sites = sites_of_flow(context, as_row(coords), image, params.padding);
  sites.radius_y = static_cast<int>(params.radius.y);
  sites.radius_x = static_cast<int>(params.radius.x);
  sites.taps = (2 * sites.radius_y + 1) * (2 * sites.radius_x + 1);
  sites.width *= sites.taps;
  sites.x_is_slow = params.order == Order::kXY;
  return sites;
}

Sites sites_of_splat(Context& context, const View<4>& input, const View<4>& flow,
                     const View<4>& weight, const splat::Params& params) {
  const DType real = real_type(input.dtype);
  Sites sites = sites_of_flow(context, flow, input, Padding::kZeros);
  sites.drops_nan = true;
  const View<4> weights = weight ? converted(context, real, weight) : View<4>{};
  if (params.normalize != splat::Normalize::kNone) {
    const View<4> totals =
        scratch_view(context, real, Shape<4>{input.size[0], 1, input.size[2], input.size[3]});
    scatter(context, {sites, weights ? weights : ones_for(context, sites, real), totals,
                      params.deterministic});
    sites.divisor = splat::divisor_of(params);
    sites.divisor.totals = totals;
  }
  sites.weights = weights;
  return sites;
}

View<4> as_row(const View<3>& coords) {
  return {coords.data,
          coords.dtype,
          {coords.size[0], 2, 1, coords.size[1]},
          {coords.stride[0], coords.stride[2], 0, coords.stride[1]}};
}

View<4> as_row(Context& context, const View<4>& patches) {
  const auto [batch, count, taps, channels] = shape_of(patches);
  const bool merges = count == 1 || taps == 1 || patches.stride[1] == taps * patches.stride[2];
  const View<4> even = merges ? patches : dense_as(context, patches.dtype, patches);
  return {even.data,
          even.dtype,
          {batch, channels, 1, count * taps},
          {even.stride[0], even.stride[3], 0, even.stride[taps == 1 ? 1 : 2]}};
}

View<4> image_to_read(Context& context, const View<4>& image, const Sites& sites) {
  // Below these, the copy costs more than vectors across the channels gain.
  constexpr std::int64_t kLeastChannels = 16, kPixelsPerTap = 2;
  if (sites.taps == 0 || image.stride[1] == 1 || image.size[1] < kLeastChannels ||
      sites.width * kPixelsPerTap < image.size[2] * image.size[3]) {
    return image;
  }
  const View<4> interleaved =
      channels_last(scratch_for(context, image.dtype, image.size), image.dtype, shape_of(image));
  copy(context, image, interleaved);
  return interleaved;
}

void scatter(Context& context, dispatch::BilinearScatterArgs args) {
  const Call call(context);
  if (args.deterministic && context.device == dispatch::DeviceType::kCuda && !args.sites.weights)
    args.sites.weights = ones_for(context, args.sites, real_type(args.image.dtype));
  dispatch::bilinear_scatter_stub(context, args);
}

}  // namespace percept::ops::bilinear
