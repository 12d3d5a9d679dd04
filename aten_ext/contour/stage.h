// What the contour operators share.
#pragma once

#include <ATen/core/Tensor.h>

#include "aten_ext/bridge.h"
#include "aten_ext/checks.h"
#include "aten_ext/registration.h"
#include "dispatch/stubs/contour/image.h"

namespace percept::aten {

inline constexpr int kMaxEigenvectors = 128;

// The last two dimensions are an image within the limit.
inline void check_image(const Checks& check, Named image) {
  const auto height = image.tensor.sym_size(-2).maybe_as_int();
  const auto width = image.tensor.sym_size(-1).maybe_as_int();
  const double pixels =
      static_cast<double>(height.value_or(1)) * static_cast<double>(width.value_or(1));
  check.that(pixels <= dispatch::kMaxPixels, image.name, " must have at most ",
             dispatch::kMaxPixels, " pixels, got shape ", image.tensor.sym_sizes());
}

inline dispatch::ImageSize image_size(const at::Tensor& image) {
  return {static_cast<int>(image.size(-2)), static_cast<int>(image.size(-1))};
}

// `planes` images of the size of `model`, on its device.
inline at::Tensor empty_planes(const c10::SymInt& planes, const at::Tensor& model) {
  return empty_result({planes, model.sym_size(-2), model.sym_size(-1)},
                      model.options().dtype(at::kFloat));
}

}  // namespace percept::aten
