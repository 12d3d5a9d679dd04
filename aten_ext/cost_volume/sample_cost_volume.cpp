// sample_cost_volume: a lookup in one level, around offsets.
#include <ATen/ops/empty.h>
#include <percept/cost_volume.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>

#include "aten_ext/bridge.h"
#include "aten_ext/checks.h"
#include "aten_ext/registration.h"
#include "dispatch/stubs/cost_volume/lookup.h"

namespace percept {
namespace aten {
namespace {

using at::Tensor;

Tensor forward(const Tensor& f1, const Tensor& f2, const Tensor& offset, at::IntArrayRef radius,
               std::int64_t dilation, std::string_view mode, double scale) {
  const Checks check("sample_cost_volume");
  const Named first{"f1", f1}, second{"f2", f2}, position{"offset", offset};
  for (const Named& map : {first, second}) {
    check.rank(map, 4, "[B, C, H, W]");
    check.floating(map);
    check.size_at_most(map, 2, dispatch::kMaxImageSide, "height");
    check.size_at_most(map, 3, dispatch::kMaxImageSide, "width");
  }
  check.same_dtype(second, first);
  check.same_device(second, first);
  check.same_size(second, first, 0, "batch size");
  check.same_size(second, first, 1, "channel count");
  check.rank(position, 4, "[B, 2, H, W]");
  check.that(offset.sym_size(1) == 2, "offset must be [B, 2, H, W], got shape ",
             offset.sym_sizes());
  check.that(offset.is_floating_point() || at::isIntegralType(offset.scalar_type(), false),
             "offset must be floating or integer, got ", offset.scalar_type());
  check.same_device(position, first);
  check.same_size(position, first, 0, "batch size");
  check.same_size(position, first, 2, "height");
  check.same_size(position, first, 3, "width");
  const auto [ry, rx] = check.pair("radius", radius, 0, dispatch::kMaxRadius);
  check.that(mode == "bilinear" || mode == "nearest", "mode must be 'bilinear' or 'nearest', got '",
             mode, "'");
  const auto window = dispatch::Window::centred(
      dispatch::Anchor::kOffset, ry, rx,
      check.in_range("dilation", dilation, 1, dispatch::kMaxDilation), mode == "bilinear");

  Tensor out = at::empty_symint(
      {f1.sym_size(0), window.y.taps, window.x.taps, f1.sym_size(2), f1.sym_size(3)}, f1.options());
  if (out.is_meta() || out.numel() == 0) return out;

  const bool wide = offset.element_size() > 2 && offset.scalar_type() != at::kFloat;
  const Tensor exact = offset.to(wide ? at::kDouble : at::kFloat);
  run(dispatch::lookup_stub, f1,
      {{view_of<4>(f1), {view_of<4>(f2)}, 1, view_of<4>(exact), window, scale},
       view_of<6>(out.unsqueeze(1))});
  return out;
}

Tensor call(const Tensor& f1, const Tensor& f2, const Tensor& offset, at::IntArrayRef radius,
            std::int64_t dilation, std::string_view mode, double scale) {
  static const auto op = find_operator<decltype(forward)>("percept::sample_cost_volume");
  return op.call(f1, f2, offset, radius, dilation, mode, scale);
}

Tensor autocast(const Tensor& f1, const Tensor& f2, const Tensor& offset, at::IntArrayRef radius,
                std::int64_t dilation, std::string_view mode, double scale) {
  const Autocast cast(f1);
  return call(cast(f1), cast(f2), offset, radius, dilation, mode, scale);
}

TORCH_LIBRARY_FRAGMENT(percept, m) {
  m.def(
      "sample_cost_volume(Tensor f1, Tensor f2, Tensor offset, int[2] radius=4, *, "
      "int dilation=1, str mode=\"bilinear\", float scale=1.0) -> Tensor",
      {at::Tag::pt2_compliant_tag});
  register_for_devices<forward>(m, "sample_cost_volume");
  register_autocast<autocast>(m, "sample_cost_volume");
  m.impl("sample_cost_volume", torch::dispatch(c10::DispatchKey::Autograd,
                                               torch::autograd::autogradNotImplementedFallback()));
}

}  // namespace
}  // namespace aten

at::Tensor sample_cost_volume(const at::Tensor& f1, const at::Tensor& f2, const at::Tensor& offset,
                              Pair radius, std::int64_t dilation, std::string_view mode,
                              double scale) {
  return aten::call(f1, f2, offset, radius, dilation, mode, scale);
}

}  // namespace percept
