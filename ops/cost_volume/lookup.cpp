#include "ops/cost_volume/lookup.h"

#include <cmath>

#include "kernels_common/cost_volume/planar.h"
#include "ops/overlap.h"

namespace percept::ops {
namespace lookup {
namespace {

dispatch::Window window_of(const Params& params) {
  using dispatch::Anchor;
  const Anchor anchor = params.form == Form::kOffset   ? Anchor::kOffset
                        : params.form == Form::kStereo ? Anchor::kStereo
                                                       : Anchor::kFlow;
  auto window = dispatch::Window::centred(anchor, static_cast<int>(params.radius.y),
                                          static_cast<int>(params.radius.x),
                                          static_cast<int>(params.dilation), params.bilinear);
  window.border = params.padding == Padding::kBorder;
  return window;
}

View<1> kernel_index(Context& context, const View<1>& index) {
  return !index || index.dtype == DType::kInt64 ? index : converted(context, DType::kInt32, index);
}

}  // namespace

View<5> with_centres(const AnyView& coords) {
  View<5> view{coords.data, coords.dtype, {1, 1}};
  for (int dim = 0; dim < coords.rank; ++dim) {
    const int place = dim > 0 ? dim + 5 - coords.rank : 0;
    view.size[place] = coords.size[dim], view.stride[place] = coords.stride[dim];
  }
  return view;
}

dispatch::LookupInputs kernel_inputs(Context& context, const Inputs& inputs, const Params& params) {
  const auto& [query, maps, coords, query_index, map_index] = inputs;
  // Whatever the type of the positions, the kernels get their exact values.
  const bool fits_float = element_size(coords.dtype) <= 2 || coords.dtype == DType::kFloat32;
  const bool is_pyramid = params.form == Form::kFlow || params.form == Form::kStereo;
  const auto channels = static_cast<double>(std::max<std::int64_t>(query.size[1], 1));
  dispatch::LookupInputs in{
      query,
      {},
      static_cast<int>(maps.size()),
      converted(context, fits_float ? DType::kFloat32 : DType::kFloat64, with_centres(coords)),
      window_of(params),
      is_pyramid ? params.scale / std::sqrt(channels) : params.scale,
      {},
      {{kernel_index(context, query_index), query.size[0]},
       {kernel_index(context, map_index), maps[0].size[0]}}};
  for (std::size_t l = 0; l < maps.size(); ++l)
    in.levels[l] = maps[l], in.strides[l] = dispatch::Stride::of(stride_of(params.strides, l));
  return in;
}

dispatch::LookupInputs group_inputs(dispatch::LookupInputs all, std::int64_t group,
                                    std::int64_t calls) {
  all.f1 = part_of(all.f1, 1, group, calls);
  for (int l = 0; l < all.level_count; ++l) all.levels[l] = part_of(all.levels[l], 1, group, calls);
  return all;
}

bool is_better_planar(const Context& context, const dispatch::LookupInputs& in,
                      const Params& params) {
  return context.device == dispatch::DeviceType::kCpu &&
         dispatch::is_planar_lookup(in, params.groups);
}

View<7> group_volume(const View<4>& volume, std::int64_t group, std::int64_t calls,
                     const dispatch::LookupInputs& in, const Params& params) {
  const bool x_first = params.order == Order::kXY;
  const std::int64_t rows = in.window.y.taps, columns = in.window.x.taps;
  const Shape<7> shape{volume.size[0],
                       in.level_count,
                       params.groups * in.position.size[1],
                       x_first ? columns : rows,
                       x_first ? rows : columns,
                       volume.size[2],
                       volume.size[3]};
  View<7> own = part_of(unflattened(volume, 1, shape), 2, group, calls);
  if (x_first) std::swap(own.size[3], own.size[4]), std::swap(own.stride[3], own.stride[4]);
  return own;
}

void windows(Context& context, const dispatch::LookupInputs& in, const View<4>& out,
             const Params& params) {
  if (params.groups == 1 || is_better_planar(context, in, params))
    return dispatch::lookup_stub(context, {in, group_volume(out, 0, 1, in, params)});
  for (std::int64_t group = 0; group < params.groups; ++group) {
    const Call of_group(context);
    dispatch::lookup_stub(context, {group_inputs(in, group, params.groups),
                                    group_volume(out, group, params.groups, in, params)});
  }
}

void run(Context& context, const Inputs& inputs, const View<4>& out, const Params& params,
         Forward* kernels) {
  const Call call(context);
  const Names& names = params.names();
  const View<4> volume = checked_volume(Checks(names.op), "out", out,
                                        checked_shape<Views>(inputs, params), inputs.query.dtype);
  check_apart(Checks(names.op), {{"out", out}},
              {{names.query, inputs.query},
               {names.a_map, inputs.maps},
               {names.coords, inputs.coords},
               {"query_index", inputs.query_index},
               {"map_index", inputs.map_index}});
  if (out.numel() > 0) kernels(context, kernel_inputs(context, inputs, params), volume, params);
}

}  // namespace lookup

Shape<4> pyramid::result_shape(const View<4>& f1, Levels levels, const View<4>& coords,
                               const Params& params) {
  return lookup::checked_shape<Views>(lookup::Inputs{f1, levels, coords},
                                      lookup::Params::of(params));
}

void pyramid::run(Context& context, const View<4>& f1, Levels levels, const View<4>& coords,
                  const View<4>& out, const Params& params) {
  lookup::run(context, {f1, levels, coords}, out, lookup::Params::of(params), lookup::windows);
}

}  // namespace percept::ops
