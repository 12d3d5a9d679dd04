// The two operators under FlowPyramid and StereoPyramid. The dot product commutes with pooling, so
// pooling f2 gives what RAFT gets by pooling the all-pairs volume.
#include <percept/cost_volume.h>

#include "aten_ext/cost_volume/lookup.h"
#include "aten_ext/cost_volume/pooling.h"
#include "aten_ext/registration.h"
#include "dispatch/stubs/cost_volume/limits.h"

namespace percept {
namespace aten {
namespace {

using at::Tensor;
using Pyramid = std::tuple<Tensor, std::vector<Tensor>>;

dispatch::Anchor anchor_of(bool stereo) {
  return stereo ? dispatch::Anchor::kStereo : dispatch::Anchor::kFlow;
}

// A channels-last copy. vmap knows no memory formats.
Tensor packed(const Tensor& map) {
  return map.permute({0, 2, 3, 1}).clone(at::MemoryFormat::Contiguous).permute({0, 3, 1, 2});
}

Pyramid build(const Tensor& f1, const Tensor& f2, std::int64_t levels, std::int64_t radius,
              bool stereo) {
  const Checks check(stereo ? "StereoPyramid" : "FlowPyramid");
  check_lookup_maps(check, {"f1", f1}, {"f2", f2}, anchor_of(stereo));
  check.in_range("levels", levels, 1, dispatch::kMaxLevels);
  check.in_range("radius", radius, 0, dispatch::kMaxRadius);
  // The lookup reads channels-last maps in place, so they are packed here, once.
  std::vector<Tensor> maps{packed(f2)};
  while (std::ssize(maps) < levels) maps.push_back(pool_level(maps.back(), stereo ? 1 : 2));
  return {packed(f1), std::move(maps)};
}

Tensor look_up(const Tensor& f1, at::TensorList levels, const Tensor& coords, std::int64_t radius,
               bool stereo) {
  return lookup(f1, levels, coords, anchor_of(stereo), {stereo ? 0 : radius, radius}, 1, true, 1.0)
      .flatten(1, 3);
}

TORCH_LIBRARY_FRAGMENT(percept, m) {
  define_with_unnarrowed_twin<build>(
      m,
      "build_pyramid(Tensor f1, Tensor f2, int levels=4, int radius=4, bool stereo=False) -> "
      "(Tensor, Tensor[])");

  Operator(m,
           "pyramid_lookup(Tensor f1, Tensor[] levels, Tensor coords, int radius=4, "
           "bool stereo=False) -> Tensor")
      .composite<look_up>()
      .autocast(Cast::kWidest, {"f1", "levels"})
      .batch_first();
}

}  // namespace
}  // namespace aten

aten::Pyramid build_pyramid(const at::Tensor& f1, const at::Tensor& f2, std::int64_t levels,
                            std::int64_t radius, bool stereo) {
  static const auto op = aten::find_operator<decltype(aten::build)>("percept::build_pyramid");
  return op.call(f1, f2, levels, radius, stereo);
}

at::Tensor pyramid_lookup(const at::Tensor& f1, at::TensorList levels, const at::Tensor& coords,
                          std::int64_t radius, bool stereo) {
  static const auto op = aten::find_operator<decltype(aten::look_up)>("percept::pyramid_lookup");
  return op.call(f1, levels, coords, radius, stereo);
}

}  // namespace percept
