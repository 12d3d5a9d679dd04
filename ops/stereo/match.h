// stereo_match.
#pragma once

#include "ops/stereo/semi_global.h"

namespace percept::ops::stereo_match {

inline constexpr char kName[] = "stereo_match";

template <class F>
ShapeOf<F, 3> checked_shape(TensorOf<F> left_tensor, TensorOf<F> right_tensor,
                            const Params& params) {
  const Checks<F> check(kName);
  const Named<F> left{"left", left_tensor}, right{"right", right_tensor};
  for (const Named<F>& image : {left, right}) {
    check.rank(image, 4, "[B, 1 or 3, H, W]");
    const std::int64_t channels = F::known(image.size(1)).value_or(1);
    check.that(channels == 1 || channels == 3, image.name, " must be [B, 1 or 3, H, W], got shape ",
               image.sizes());
    const std::optional<DType> type = F::dtype(image.tensor);
    check.that(type && (is_floating(*type) || type == DType::kUInt8), image.name,
               " must be uint8, or floating in [0, 1], got ", F::type_name(image.tensor));
  }
  check.same_dtype(right, left);
  check.same_device(right, left);
  check.same_size(right, left, 0, "batch size");
  check.same_size(right, left, 2, "height");
  check.same_size(right, left, 3, "width");
  check_paths(check, left, params.paths);
  const int lowest = check.in_range("min_disparity", params.min_disparity,
                                    -dispatch::kMaxStereoSide, dispatch::kMaxStereoSide);
  check.in_range("max_disparity", params.max_disparity, lowest,
                 lowest + dispatch::kMaxDisparities - 1);
  return {left.size(0), left.size(2), left.size(3)};
}

}  // namespace percept::ops::stereo_match
