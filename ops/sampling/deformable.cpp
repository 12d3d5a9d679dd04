#include "ops/sampling/deformable.h"

#include "ops/layout.h"
#include "ops/overlap.h"

namespace percept::ops::deformable_attention {
namespace {

// Locations or weights as [B, Q, G, P, ...], dense from P on, and of a type that the kernels take.
template <std::size_t Rank>
auto by_points(Context& context, const AnyView& given, DType of_value, const Shape<Rank>& shape) {
  const DType type = given.dtype == of_value ? of_value : real_type(of_value);
  View<6> view = given, row = given;
  std::fill_n(row.size, 3, 1);
  if (type != given.dtype || !is_contiguous(row)) view = dense_as(context, type, view);
  auto result = contiguous(view.data, type, shape);
  std::copy_n(view.stride, 3, result.stride);
  return result;
}

}  // namespace

void check_sizes(Span<const Pair> sizes, std::int64_t pixels) {
  const Checks check(kName);
  std::int64_t total = 0;
  for (const Pair size : sizes) {
    check.in_range("each of sizes", size, 0, dispatch::kMaxDeformableSide);
    total += size.y * size.x;
  }
  check.that(total == pixels, "sizes must have as many pixels as value (", pixels, "), got ", total,
             " in ", sizes);
}

std::vector<Pair> listed_sizes(const View<2>& sizes) {
  const dispatch::DeformableLevels levels{0, {}, sizes, {}};
  std::vector<Pair> listed;
  listed.reserve(sizes.size[0]);
  for (int l = 0; l < sizes.size[0]; ++l)
    listed.emplace_back(levels.given(l, 0), levels.given(l, 1));
  return listed;
}

dispatch::DeformableLevels kernel_levels(const Context& context, const View<4>& value,
                                         const Sizes& sizes, const AnyView& weights,
                                         const Params& params) {
  if (sizes.tensor && context.device == dispatch::DeviceType::kCpu)
    return kernel_levels(context, value, listed_sizes(sizes.tensor), weights, params);
  dispatch::DeformableLevels levels{};
  levels.sizes = sizes.tensor;
  levels.count = static_cast<int>(sizes.tensor ? sizes.tensor.size[0] : std::ssize(sizes.listed));
  for (int l = 0; l < dispatch::kMaxLevels; ++l) {
    const std::int64_t own = l >= levels.count       ? 0
                             : params.points.empty() ? weights.size[4]
                                                     : params.points[l];
    levels.first_point[l + 1] = levels.first_point[l] + static_cast<int>(own);
  }
  if (sizes.tensor) return levels;
  check_sizes(sizes.listed, value.size[1]);
  for (int l = 0, start = 0; l < levels.count; ++l) {
    const auto [height, width] = sizes.listed[l];
    levels.known[l] = {static_cast<int>(height), static_cast<int>(width), start};
    start += static_cast<int>(height * width);
  }
  return levels;
}

dispatch::DeformableInputs kernel_inputs(Context& context, const View<4>& value,
                                         const dispatch::DeformableLevels& levels,
                                         const AnyView& locations, const AnyView& weights,
                                         const Params& params) {
  const std::int64_t batch = weights.size[0], queries = weights.size[1], groups = weights.size[2];
  const std::int64_t points = levels.first_point[levels.count];
  return {with_dense_rows(context, value),
          by_points(context, locations, value.dtype, Shape<5>{batch, queries, groups, points, 2}),
          by_points(context, weights, value.dtype, Shape<4>{batch, queries, groups, points}),
          levels, params.softmax};
}

View<4> by_groups(const View<3>& view, const View<4>& value) {
  return unflattened(view, 2, Shape<4>{view.size[0], view.size[1], value.size[2], value.size[3]});
}

Shape<3> result_shape(const View<4>& value, const Sizes& sizes, const AnyView& locations,
                      const AnyView& weights, const Params& params) {
  const std::int64_t levels = Views::is_given(sizes.tensor) ? checked_levels<Views>(sizes.tensor)
                                                            : std::ssize(sizes.listed);
  return checked_shape<Views>(value, levels, locations, weights, params);
}

void run(Context& context, const View<4>& value, const Sizes& sizes, const AnyView& locations,
         const AnyView& weights, const View<3>& out, const Params& params) {
  const Call call(context);
  const Checks check(kName);
  check_result(check, {"out", out}, result_shape(value, sizes, locations, weights, params),
               value.dtype);
  check_apart(
      check, {{"out", out}},
      {{"value", value}, {"sizes", sizes.tensor}, {"locations", locations}, {"weights", weights}});
  const auto levels = kernel_levels(context, value, sizes, weights, params);
  if (value.numel() == 0 || weights.numel() == 0) return fill(context, out);
  dispatch::deformable_attention_stub(
      context, {kernel_inputs(context, value, levels, locations, weights, params),
                by_groups(packed(out), value)});
}

}  // namespace percept::ops::deformable_attention
