// What every cost volume asks of its feature maps.
#pragma once

#include <percept/ops/cost_volume.h>

#include "dispatch/stubs/cost_volume/limits.h"
#include "ops/layout.h"

namespace percept::ops {

template <class F>
void check_feature_map(const Checks<F>& check, Named<F> map) {
  check.rank(map, 4, "[B, C, H, W]");
  check.floating(map);
  check.size_at_most(map, 1, dispatch::kMaxChannels, "channel count");
  check.size_at_most(map, 2, dispatch::kMaxImageSide, "height");
  check.size_at_most(map, 3, dispatch::kMaxImageSide, "width");
  check.that(map.known_size(2) * map.known_size(3) <= dispatch::kMaxImagePixels, map.name,
             " must have at most ", dispatch::kMaxImagePixels, " pixels per image, got shape ",
             map.sizes());
}

template <class F>
void check_feature_pair(const Checks<F>& check, Named<F> first, Named<F> second) {
  check_feature_map(check, first);
  check_feature_map(check, second);
  check.alike(second, first);
}

inline void check_gradients(const Checks<>& check, const MapGradients& grads, const Shape<4>& shape,
                            DType dtype) {
  if (Views::is_given(grads.first))
    check_result(check, {"the first gradient", grads.first}, shape, dtype);
  if (Views::is_given(grads.second))
    check_result(check, {"the second gradient", grads.second}, shape, dtype);
}

}  // namespace percept::ops
