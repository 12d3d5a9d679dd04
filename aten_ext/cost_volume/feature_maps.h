// What every cost volume asks of its feature maps.
#pragma once

#include "aten_ext/checks.h"
#include "dispatch/stubs/cost_volume/limits.h"

namespace percept::aten {

inline void check_feature_map(const Checks& check, Named map) {
  check.rank(map, 4, "[B, C, H, W]");
  check.floating(map);
  check.size_at_most(map, 1, dispatch::kMaxChannels, "channel count");
  check.size_at_most(map, 2, dispatch::kMaxImageSide, "height");
  check.size_at_most(map, 3, dispatch::kMaxImageSide, "width");
  const auto known = [&](int dim) { return map.tensor.sym_size(dim).maybe_as_int().value_or(0); };
  check.that(known(2) * known(3) <= dispatch::kMaxImagePixels, map.name, " must have at most ",
             dispatch::kMaxImagePixels, " pixels per image, got shape ", map.tensor.sym_sizes());
}

inline void check_feature_pair(const Checks& check, Named first, Named second) {
  check_feature_map(check, first);
  check_feature_map(check, second);
  check.alike(second, first);
}

}  // namespace percept::aten
