// With few channels, addresses in 64 bits would take most of a kernel's instructions.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <limits>

#include "kernels_common/sampling/sites.h"

namespace percept::cuda::bilinear {

// A map whose images each span less than 2^31 bytes, with a margin of one pixel. Its strides count
// bytes.
struct SmallMap {
  SmallMap(const dispatch::View<4>& view)
      : data(view.at<char>()),
        batch(view.stride[0] * element_size(view.dtype)),
        channel(static_cast<unsigned>(view.stride[1] * element_size(view.dtype))),
        row(static_cast<unsigned>(view.stride[2] * element_size(view.dtype))),
        column(static_cast<unsigned>(view.stride[3] * element_size(view.dtype))) {}

  static bool can_be(std::initializer_list<dispatch::View<4>> views) {
    return std::ranges::all_of(views, is_small);
  }

  static bool is_small(const dispatch::View<4>& view) {
    std::int64_t span = 0;
    for (int dim = 1; dim < 4; ++dim) {
      if (view.stride[dim] < 0) return false;
      span += view.size[dim] * view.stride[dim];
    }
    return span <= std::numeric_limits<int>::max() / element_size(view.dtype);
  }

  // Of channel 0. Far outside the image, it is anywhere.
  __device__ __forceinline__ char* pixel(unsigned image, unsigned y, unsigned x) const {
    return data + image * batch + static_cast<int>(y * row + x * column);
  }

  char* data;
  std::int64_t batch;
  unsigned channel, row, column;
};

template <class T>
__device__ __forceinline__ T& element(char* address) {
  return *reinterpret_cast<T*>(address);
}

// Whether the positions have the type that `dtype` is computed in.
inline bool has_real_positions(const dispatch::Sites& sites, dispatch::DType dtype) {
  return element_size(sites.positions.dtype) == std::max(element_size(dtype), 4);
}

}  // namespace percept::cuda::bilinear
