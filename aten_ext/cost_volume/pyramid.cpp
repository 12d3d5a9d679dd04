// build_pyramid. All levels come from one operator, so that one pass turns their gradients into
// that of the map.
#include "ops/cost_volume/pyramid.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/lerp.h>
#include <ATen/ops/zeros.h>
#include <percept/cost_volume.h>

#include <algorithm>
#include <cmath>

#include "aten_ext/cost_volume/empty_volume.h"

namespace percept {
namespace aten {
namespace {

namespace pyramid = ops::pyramid;
using at::Tensor;
using Pyramid = std::tuple<Tensor, std::vector<Tensor>>;

Tensor pool_forward(const Tensor& map, std::int64_t rows) {
  Tensor out = empty_map(pyramid::checked_pooled_shape<Tensors>({"map", map}, rows), map);
  compute_on(out, [&](Context& context) {
    pyramid::pool(context, view_of<4>(map), view_of<4>(out), static_cast<int>(rows));
  });
  return out;
}

Tensor pool_backward(const Tensor& grad, c10::SymInt height, c10::SymInt width, std::int64_t rows) {
  pyramid::checked_pooled_shape<Tensors>({"grad", grad}, rows);
  Tensor out =
      empty_map({grad.sym_size(0), grad.sym_size(1), std::move(height), std::move(width)}, grad);
  compute_on(out, [&](Context& context) {
    Checks("_pool_level")
        .shape_is({"grad", grad}, pyramid::checked_pooled_shape<Tensors>({"map", out}, rows));
    const ops::View<4> levels[] = {{}, view_of<4>(grad)};
    pyramid::pool_backward(context, levels, view_of<4>(out), static_cast<int>(rows));
  });
  return out;
}

void keep_size(Values& call) {
  const Tensor map = tensor_in(call, "map");
  call["height"] = map.sym_size(2), call["width"] = map.sym_size(3);
}

// Level 0 is a channels-last copy, which the lookup reads in place.
std::vector<Tensor> levels_forward(const Tensor& map, std::int64_t levels, bool stereo) {
  const pyramid::Params params{0, stereo};
  pyramid::check_build<Tensors>(map, map, levels, params);
  std::vector<Tensor> maps{empty_map(map.sym_sizes(), map)};
  while (std::ssize(maps) < levels) {
    maps.push_back(empty_map(
        pyramid::checked_pooled_shape<Tensors>({"map", maps.back()}, pyramid::pooled_rows(params)),
        map));
  }
  compute_on(map, [&](Context& context) {
    pyramid::build(context, view_of<4>(map), views_of<4>(maps), params);
  });
  return maps;
}

Tensor levels_backward(at::TensorList grad, bool stereo, bool channels_last) {
  const Checks check("_levels");
  check.in_range("the number of gradients", std::ssize(grad), 1, dispatch::kMaxLevels);
  for (const Tensor& each : grad) {
    ops::check_feature_map(check, {"grad", each});
    check.same_device({"grad", each}, {"the first", grad[0]});
  }
  Tensor out = empty_map(grad[0].sym_sizes(), grad[0], channels_last);
  compute_on(out, [&](Context& context) {
    pyramid::build_backward(context, views_of<4>(grad), view_of<4>(out), {0, stereo});
  });
  return out;
}

void keep_layout(Values& call) {
  call["channels_last"] = TORCH_GUARD_OR_FALSE(tensor_in(call, "map").sym_stride(1).sym_eq(1));
}

void count_levels(Values& call) { call["levels"] = std::ssize(call.at("grad").toListRef()); }

Pyramid build(const Tensor& f1, const Tensor& f2, std::int64_t levels, std::int64_t radius,
              bool stereo, bool /*narrow*/) {
  static const auto op = find_operator<decltype(levels_forward)>("percept::_levels");
  pyramid::check_build<Tensors>(f1, f2, levels, {radius, stereo});
  return {op.call(f1, 1, stereo).front(), op.call(f2, levels, stereo)};
}

// Each pixel against its whole row, and for an even width one point beyond: one window around the
// row's middle.
void multiply_rows(const Tensor& f1, const Tensor& f2, const Tensor& out) {
  const std::int64_t middle = f2.size(3) / 2, width = f1.size(3);
  const Tensor of_a_row = at::zeros({2, 1, width}, f1.options().dtype(at::kFloat));
  Tensor x = of_a_row[0][0];
  at::arange_out(x, middle, middle - width, -1);
  const Tensor offset = of_a_row.expand({f1.size(0), 2, f1.size(2), width});
  const double scale = 1 / std::sqrt(std::max<double>(static_cast<double>(f1.size(1)), 1));
  compute_on(out, [&](Context& context) {
    const ops::View<4> map = view_of<4>(f2);
    ops::lookup::run(context, {view_of<4>(f1), {&map, 1}, view_of<4>(offset)}, view_of<4>(out),
                     ops::lookup::Params::of({{0, middle}, 1, /*bilinear=*/false, scale}),
                     ops::lookup::windows);
  });
}

// For each level [B, D, H, W], channels-last. It is one operator because a graph cannot leave a
// radius open, and Inductor would pool anew for each lookup.
std::vector<Tensor> row_products(const Tensor& f1, const Tensor& f2, std::int64_t levels) {
  pyramid::check_build<Tensors>(f1, f2, levels, {0, true});
  std::vector<Tensor> volumes;
  for (c10::SymInt depth = f2.sym_size(3) / 2 * 2 + 1; std::ssize(volumes) < levels; depth /= 2)
    volumes.push_back(empty_map({f1.sym_size(0), depth, f1.sym_size(2), f1.sym_size(3)}, f1));
  if (f1.is_meta()) return volumes;
  multiply_rows(f1, f2, volumes[0]);
  for (std::size_t l = 1; l < volumes.size(); ++l) {
    const Tensor& fine = volumes[l - 1];
    at::lerp_out(volumes[l], fine.slice(1, 0, -1, 2), fine.slice(1, 1, {}, 2), 0.5);
  }
  return volumes;
}

TORCH_LIBRARY_FRAGMENT(percept, m) {
  Operator(m,
           "build_pyramid(Tensor f1, Tensor f2, int levels=4, int radius=4, bool stereo=False, *, "
           "bool narrow=True) -> (Tensor, Tensor[])")
      .composite<build>()
      .autocast(Cast::kNarrow, {"f1", "f2"})
      .batch_first();

  Operator(m, "_levels(Tensor map, int levels, bool stereo) -> Tensor[]")
      .kernel<levels_forward>()
      .gradient({.subject = "a pyramid",
                 .backward = "_levels_backward",
                 .of = {"map"},
                 .linear_in = {{"map"}},
                 .for_backward = keep_layout,
                 .for_forward = count_levels})
      .batch_first();

  Operator(m, "_levels_backward(Tensor[] grad, bool stereo, bool channels_last) -> Tensor")
      .kernel<levels_backward>()
      .batch_first();

  Operator(m, "_row_products(Tensor f1, Tensor f2, int levels) -> Tensor[]")
      .kernel<row_products>()
      .no_gradient()
      .batch_first();

  // One level from the one before, for drop-ins that keep level 0 in place, and in saved graphs.
  Operator(m, "_pool_level(Tensor map, int rows) -> Tensor")
      .kernel<pool_forward>()
      .gradient({.subject = "a pyramid",
                 .backward = "_pool_level_backward",
                 .of = {"map"},
                 .linear_in = {{"map"}},
                 .for_backward = keep_size})
      .batch_first();

  Operator(m, "_pool_level_backward(Tensor grad, SymInt height, SymInt width, int rows) -> Tensor")
      .kernel<pool_backward>()
      .batch_first();
}

}  // namespace
}  // namespace aten

aten::Pyramid build_pyramid(const at::Tensor& f1, const at::Tensor& f2, std::int64_t levels,
                            std::int64_t radius, bool stereo) {
  static const auto op = aten::find_operator<decltype(aten::build)>("percept::build_pyramid");
  return op.call(f1, f2, levels, radius, stereo, /*narrow=*/true);
}

}  // namespace percept
