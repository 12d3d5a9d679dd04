// sample_cost_volume: a lookup in one level, around offsets.
#include <percept/cost_volume.h>

#include "aten_ext/cost_volume/lookup.h"
#include "aten_ext/registration.h"

namespace percept {
namespace aten {
namespace {

at::Tensor sample(const at::Tensor& f1, const at::Tensor& f2, const at::Tensor& offset,
                  at::IntArrayRef radius, std::int64_t dilation, std::string_view mode,
                  double scale) {
  Checks("sample_cost_volume")
      .that(mode == "bilinear" || mode == "nearest", "mode must be 'bilinear' or 'nearest', got '",
            mode, "'");
  return lookup(f1, f2, offset, dispatch::Anchor::kOffset, radius, dilation, mode == "bilinear",
                scale)
      .squeeze(1);
}

TORCH_LIBRARY_FRAGMENT(percept, m) {
  define_with_unnarrowed_twin<sample>(
      m,
      "sample_cost_volume(Tensor f1, Tensor f2, Tensor offset, int[2] radius=4, *, "
      "int dilation=1, str mode=\"bilinear\", float scale=1.0) -> Tensor");
}

}  // namespace
}  // namespace aten

at::Tensor sample_cost_volume(const at::Tensor& f1, const at::Tensor& f2, const at::Tensor& offset,
                              Pair radius, std::int64_t dilation, std::string_view mode,
                              double scale) {
  static const auto op = aten::find_operator<decltype(aten::sample)>("percept::sample_cost_volume");
  return op.call(f1, f2, offset, radius, dilation, mode, scale);
}

}  // namespace percept
