// The two operators under FlowPyramid and StereoPyramid. The dot product commutes with pooling, so
// pooling f2 gives what RAFT gets by pooling the all-pairs volume.
#include <ATen/ops/avg_pool2d.h>
#include <percept/cost_volume.h>

#include <limits>

#include "aten_ext/cost_volume/lookup.h"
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

// Of a channels-last map, and channels-last again.
Tensor pooled(const Tensor& map, std::int64_t rows) {
  const c10::SymInt height = map.sym_size(2) / rows, width = map.sym_size(3) / 2;
  const bool is_huge = map.sym_numel().maybe_as_int().value_or(0) > std::numeric_limits<int>::max();
  if (height > 0 && width > 0 && map.sym_size(1) > 0 && !is_huge)
    return at::avg_pool2d(map, {rows, 2});
  // What avg_pool2d refuses. This is slower, and ties a traced graph to the parity of the sizes.
  return map.permute({0, 2, 3, 1})
      .slice_symint(1, 0, height * rows)
      .slice_symint(2, 0, width * 2)
      .view_symint({map.sym_size(0), height, rows, width, 2, map.sym_size(1)})
      .mean({2, 4})
      .permute({0, 3, 1, 2});
}

Pyramid build(const Tensor& f1, const Tensor& f2, std::int64_t levels, std::int64_t radius,
              bool stereo) {
  const Checks check(stereo ? "StereoPyramid" : "FlowPyramid");
  check_lookup_maps(check, {"f1", f1}, {"f2", f2}, anchor_of(stereo));
  check.in_range("levels", levels, 1, dispatch::kMaxLevels);
  check.in_range("radius", radius, 0, dispatch::kMaxRadius);
  // The lookup reads channels-last maps in place, so they are packed here, once.
  std::vector<Tensor> maps{f2.clone(at::MemoryFormat::ChannelsLast)};
  while (std::ssize(maps) < levels) maps.push_back(pooled(maps.back(), stereo ? 1 : 2));
  return {f1.clone(at::MemoryFormat::ChannelsLast), std::move(maps)};
}

Tensor look_up(const Tensor& f1, at::TensorList levels, const Tensor& coords, std::int64_t radius,
               bool stereo) {
  return lookup(f1, levels, coords, anchor_of(stereo), {stereo ? 0 : radius, radius}, 1, true, 1.0)
      .flatten(1, 3);
}

TORCH_LIBRARY_FRAGMENT(percept, m) {
  define(m,
         "build_pyramid(Tensor f1, Tensor f2, int levels=4, int radius=4, bool stereo=False) -> "
         "(Tensor, Tensor[])");
  register_composite<build>(m, "build_pyramid");
  register_autocast(m, "build_pyramid");

  define(m,
         "pyramid_lookup(Tensor f1, Tensor[] levels, Tensor coords, int radius=4, "
         "bool stereo=False) -> Tensor");
  register_composite<look_up>(m, "pyramid_lookup");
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
