// Feature maps as the lookup wants them: each pixel's channels side by side, padded with zeros to
// whole 16-byte vectors.
#pragma once

#include <cstdint>

#include "dispatch/arithmetic.h"
#include "dispatch/context.h"
#include "dispatch/view.h"
#include "kernels_cuda/ptx.cuh"
#include "kernels_cuda/runtime.cuh"
#include "kernels_cuda/storage.cuh"

namespace percept::cuda {

inline int vectors_per_pixel(const dispatch::View<4>& map) {
  return static_cast<int>(dispatch::ceil_div(map.size[1] * element_size(map.dtype), kVectorBytes));
}

// The pixels of an image are evenly spaced, so one number finds each. Strides count bytes.
struct PixelMap {
  const char* data;
  std::int64_t batch_stride;
  unsigned pixel_stride;
  int height, width;

  // Uses `map` in place where it already has this form, as the levels of a pyramid do.
  static PixelMap from(const dispatch::View<4>& map, dispatch::Context& context);

  __device__ __forceinline__ unsigned index(int y, int x) const {
    return static_cast<unsigned>(y) * width + x;
  }
  __device__ __forceinline__ const char* at(int batch, unsigned index) const {
    return stepped(data + batch * batch_stride, index, pixel_stride);
  }
  __device__ __forceinline__ const char* at(int batch, int y, int x) const {
    return at(batch, index(y, x));
  }

  __device__ __forceinline__ bool contains(int y, int x) const {
    return is_within(y, height) && is_within(x, width);
  }
};

}  // namespace percept::cuda
