// The bounds from which fixed-point sums (accumulator.cuh) take their scale.
#pragma once

#include <cstdint>

#include "dispatch/context.h"
#include "dispatch/view.h"

namespace percept::cuda {

// In device memory: each image's largest magnitude in some tensors, or NaN if it holds one. With
// `images` = 1, the largest of all their images.
class Magnitudes {
 public:
  Magnitudes(std::int64_t images, dispatch::Context& context);
  void include(const dispatch::View<7>& tensor, const dispatch::Context& context) const;
  void include(const dispatch::View<4>& map, const dispatch::Context& context) const;
  const double* get() const { return values_; }

 private:
  double* values_;
  bool per_image_;
};

}  // namespace percept::cuda
