// build_pyramid. Each level comes from an operator of its own, so that autograd adds up the levels'
// gradients, and no graph is tied to the parity of the sizes.
#include "ops/cost_volume/pyramid.h"

#include <ATen/ops/empty.h>
#include <percept/cost_volume.h>

#include "aten_ext/bridge.h"
#include "aten_ext/registration.h"

namespace percept {
namespace aten {
namespace {

namespace pyramid = ops::pyramid;
using at::Tensor;
using Pyramid = std::tuple<Tensor, std::vector<Tensor>>;

Tensor empty_map(c10::SymIntArrayRef shape, const Tensor& like) {
  return at::empty_symint(shape, like.options(), at::MemoryFormat::ChannelsLast);
}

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
    pyramid::pool_backward(context, view_of<4>(grad), {}, view_of<4>(out), static_cast<int>(rows));
  });
  return out;
}

void keep_size(Values& call) {
  const Tensor map = tensor_in(call, "map");
  call["height"] = map.sym_size(2), call["width"] = map.sym_size(3);
}

// A channels-last copy, which the lookup reads in place. vmap knows no memory formats.
Tensor packed(const Tensor& map) {
  return map.permute({0, 2, 3, 1}).clone(at::MemoryFormat::Contiguous).permute({0, 3, 1, 2});
}

Pyramid build(const Tensor& f1, const Tensor& f2, std::int64_t levels, std::int64_t radius,
              bool stereo) {
  static const auto pool = find_operator<decltype(pool_forward)>("percept::_pool_level");
  const pyramid::Params params{radius, stereo};
  pyramid::check_build<Tensors>(f1, f2, levels, params);
  std::vector<Tensor> maps{packed(f2)};
  while (std::ssize(maps) < levels)
    maps.push_back(pool.call(maps.back(), pyramid::pooled_rows(params)));
  return {packed(f1), std::move(maps)};
}

TORCH_LIBRARY_FRAGMENT(percept, m) {
  define_with_unnarrowed_twin<build>(
      m,
      "build_pyramid(Tensor f1, Tensor f2, int levels=4, int radius=4, bool stereo=False) -> "
      "(Tensor, Tensor[])");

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
  return op.call(f1, f2, levels, radius, stereo);
}

}  // namespace percept
