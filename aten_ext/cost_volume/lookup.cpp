// sample_cost_volume and pyramid_lookup, and the private operator under both.
#include "ops/cost_volume/lookup.h"

#include <ATen/Context.h>
#include <percept/cost_volume.h>

#include "aten_ext/bridge.h"
#include "aten_ext/cost_volume/empty_volume.h"
#include "aten_ext/cost_volume/lookup_tensors.h"
#include "aten_ext/registration.h"

namespace percept {
namespace aten {
namespace {

namespace lookup = ops::lookup;
using at::Tensor;

lookup::Params lookup_params(std::int64_t anchor, at::IntArrayRef radius, std::int64_t dilation,
                             bool bilinear, double scale) {
  const auto known =
      static_cast<lookup::Anchor>(Checks("_lookup").in_range("anchor", anchor, 0, 2));
  return {{pair_of("_lookup", "radius", radius), dilation, bilinear, scale}, known};
}

Tensor lookup_forward(const Tensor& f1, at::TensorList levels, const Tensor& position,
                      std::int64_t anchor, at::IntArrayRef radius, std::int64_t dilation,
                      bool bilinear, double scale, OptionalFormat format) {
  const auto params = lookup_params(anchor, radius, dilation, bilinear, scale);
  const Tensor places = in_a_known_type(position);
  const auto shape = lookup::checked_shape<Tensors>(f1, levels, places, params);
  Tensor out = empty_volume(params.name(), shape, f1, format);
  compute_on(out, [&](Context& context) {
    lookup::run(context, view_of<4>(f1), views_of<4>(levels), view_of<4>(places), view_of<6>(out),
                params);
  });
  return out;
}

// Returns the gradients that are wanted, of f1, each level and the positions, in that order.
std::vector<Tensor> lookup_backward(const Tensor& grad, const Tensor& f1, at::TensorList levels,
                                    const Tensor& position, std::int64_t anchor,
                                    at::IntArrayRef radius, std::int64_t dilation, bool bilinear,
                                    double scale, std::array<bool, 3> wanted) {
  const auto params = lookup_params(anchor, radius, dilation, bilinear, scale);
  const Tensor places = in_a_known_type(position);
  lookup::check_backward<Tensors>(grad, f1, levels, places, params, wanted[2]);
  LookupGradients grads(f1, levels, places, wanted);
  compute_on(grad, [&](Context& context) {
    lookup::backward(context, view_of<6>(grad), view_of<4>(f1), views_of<4>(levels),
                     view_of<4>(places),
                     {view_of<4>(grads.f1), views_of<4>(grads.levels), view_of<4>(grads.position),
                      at::globalContext().deterministicAlgorithms()},
                     params);
  });
  return std::move(grads).listed(position);
}

Tensor call_lookup(const Tensor& f1, at::TensorList levels, const Tensor& position,
                   const lookup::Params& p, OptionalFormat format) {
  static const auto op = find_operator<decltype(lookup_forward)>("percept::_lookup");
  return op.call(f1, levels, position, static_cast<std::int64_t>(p.anchor),
                 {p.radius.y, p.radius.x}, p.dilation, p.bilinear, p.scale, format);
}

Tensor sample(const Tensor& f1, const Tensor& f2, const Tensor& offset, at::IntArrayRef radius,
              std::int64_t dilation, std::string_view mode, double scale, OptionalFormat format) {
  const ops::sample_cost_volume::Params params{pair_of("sample_cost_volume", "radius", radius),
                                               dilation, lookup::is_bilinear(mode), scale};
  return call_lookup(f1, f2, offset, lookup::Params::of(params), format).squeeze(1);
}

Tensor look_up(const Tensor& f1, at::TensorList levels, const Tensor& coords, std::int64_t radius,
               bool stereo, OptionalFormat format) {
  return call_lookup(f1, levels, coords, lookup::Params::of(ops::pyramid::Params{radius, stereo}),
                     format)
      .flatten(1, 3);
}

TORCH_LIBRARY_FRAGMENT(percept, m) {
  define_with_unnarrowed_twin<sample>(
      m,
      "sample_cost_volume.extended(Tensor f1, Tensor f2, Tensor offset, int[2] radius=4, *, "
      "int dilation=1, str mode=\"bilinear\", float scale=1.0, MemoryFormat? memory_format=None) "
      "-> Tensor")
      .released_with(7);

  Operator(m,
           "pyramid_lookup.extended(Tensor f1, Tensor[] levels, Tensor coords, int radius=4, "
           "bool stereo=False, *, MemoryFormat? memory_format=None) -> Tensor")
      .composite<look_up>()
      .autocast(Cast::kWidest, {"f1", "levels"})
      .batch_first()
      .released_with(5);

  Operator(
      m,
      "_lookup(Tensor f1, Tensor[] levels, Tensor position, int anchor, int[2] radius, "
      "int dilation, bool bilinear, float scale, *, MemoryFormat? memory_format=None) -> Tensor")
      .kernel<lookup_forward>()
      .gradient({.subject = "sample_cost_volume or a pyramid",
                 .backward = "_lookup_backward",
                 .of = {"f1", "levels", "position"},
                 .linear_in = {{"f1"}, {"levels"}}})
      .autocast(Cast::kNarrow, {"f1", "levels"})
      .batch_first();

  Operator(m,
           "_lookup_backward(Tensor grad, Tensor f1, Tensor[] levels, Tensor position, int anchor, "
           "int[2] radius, int dilation, bool bilinear, float scale, bool[3] wanted) -> Tensor[]")
      .kernel<lookup_backward>()
      .batch_first();
}

}  // namespace
}  // namespace aten

at::Tensor sample_cost_volume(const at::Tensor& f1, const at::Tensor& f2, const at::Tensor& offset,
                              Pair radius, std::int64_t dilation, std::string_view mode,
                              double scale, at::MemoryFormat memory_format) {
  static const auto op =
      aten::find_operator<decltype(aten::sample)>("percept::sample_cost_volume.extended");
  return op.call(f1, f2, offset, radius, dilation, mode, scale, memory_format);
}

at::Tensor sample_cost_volume(const at::Tensor& f1, const at::Tensor& f2, const at::Tensor& offset,
                              Pair radius, std::int64_t dilation, std::string_view mode,
                              double scale) {
  return sample_cost_volume(f1, f2, offset, radius, dilation, mode, scale,
                            at::MemoryFormat::Contiguous);
}

at::Tensor pyramid_lookup(const at::Tensor& f1, at::TensorList levels, const at::Tensor& coords,
                          std::int64_t radius, bool stereo, at::MemoryFormat memory_format) {
  static const auto op =
      aten::find_operator<decltype(aten::look_up)>("percept::pyramid_lookup.extended");
  return op.call(f1, levels, coords, radius, stereo, memory_format);
}

at::Tensor pyramid_lookup(const at::Tensor& f1, at::TensorList levels, const at::Tensor& coords,
                          std::int64_t radius, bool stereo) {
  return pyramid_lookup(f1, levels, coords, radius, stereo, at::MemoryFormat::Contiguous);
}

}  // namespace percept
