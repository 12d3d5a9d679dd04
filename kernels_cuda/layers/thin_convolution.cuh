// What the kernels of the thin convolutions share.
#pragma once

#include <cmath>
#include <limits>

#include "dispatch/arithmetic.h"
#include "kernels_common/layers/thin_convolution.h"
#include "kernels_cuda/norm/affine.cuh"
#include "kernels_cuda/ptx.cuh"
#include "kernels_cuda/runtime.cuh"

namespace percept::cuda::thin {

using dispatch::ceil_div;
using dispatch::round_up;
using Args = dispatch::ThinConvolutionArgs;

// Each launches its kernel, or returns false if that cannot serve the call.
bool try_few_outputs(const Args& args, dispatch::Context& context);
bool try_few_inputs(const Args& args, dispatch::Context& context);
bool try_depthwise(const Args& args, dispatch::Context& context);

// Calls body(T{}) with the storage type, and returns whether that launched a kernel.
template <class Body>
bool with_type(const Args& args, const Body& body) {
  bool launched = false;
  with_stored(args.out.dtype, [&]<class T>(T) {
    if constexpr (!std::is_same_v<T, double>) launched = body(T{});
  });
  return launched;
}

// The result, cut into rectangles of pixels.
struct Tiles {
  int height, width;
  Extent down, across;
  std::int64_t count;

  Tiles() = default;
  Tiles(const Args& args, int tile_height, int tile_width)
      : height(tile_height),
        width(tile_width),
        down(ceil_div(args.out_height(), height)),
        across(ceil_div(args.out_width(), width)),
        count(args.out.size[0] * down * across) {}

  struct Corner {
    int image, y, x;
  };
  __device__ __forceinline__ Corner corner(unsigned tile) const {
    const int x = across.peel(tile) * width, y = down.peel(tile) * height;
    return {static_cast<int>(tile), y, x};
  }
};

// Whether every element of an image is less than 2^31 after its first.
inline bool has_small_images(const dispatch::View<4>& map) {
  std::int64_t span = 0;
  for (int dim = 1; dim < 4; ++dim) {
    if (map.stride[dim] < 0) return false;
    span += (map.size[dim] - 1) * map.stride[dim];
  }
  return span <= std::numeric_limits<int>::max();
}

// Of a pixel in such an image.
__device__ __forceinline__ unsigned offset_of(const dispatch::View<4>& map, unsigned y,
                                              unsigned x) {
  return y * static_cast<unsigned>(map.stride[2]) + x * static_cast<unsigned>(map.stride[3]);
}

__device__ __forceinline__ float bias_of(const Args& args, int output) {
  return args.bias && output < args.outputs() ? read_element<float>(args.bias, output) : 0;
}

// NaN stays NaN.
template <int Count>
__device__ __forceinline__ void activate(const Args& args, float (&sums)[Count]) {
  cuda::activate(args.activation, args.negative_slope, sums);
  if (args.ceiling < INFINITY) {
    for (float& z : sums) z = z > args.ceiling ? args.ceiling : z;
  }
}

// Starts copying a vector to shared memory, or writing zeros if not `valid`.
__device__ __forceinline__ void stage(void* shared, const void* global, bool valid) {
  if constexpr (kAmpere) {
    cp_async(shared, global, valid);
  } else {
    store_vector(shared, load_vector<int>(global, valid));
  }
}

// For the whole block.
__device__ __forceinline__ void await_staged() {
  if constexpr (kAmpere) {
    cp_async_commit_group();
    cp_async_wait_group<0>();
  }
  __syncthreads();
}

}  // namespace percept::cuda::thin
