#pragma once

#include "kernels_cuda/storage.cuh"

namespace percept::cuda {

// A vector of T from as many floats. Halves take one instruction for each pair.
template <class T>
__device__ __forceinline__ Vector<T> rounded(const float* values) {
  Vector<T> vector;
#pragma unroll
  for (int k = 0; k < kPerVector<T>; k += 2) {
    if constexpr (std::is_same_v<T, float>) {
      vector[k] = values[k], vector[k + 1] = values[k + 1];
    } else if constexpr (std::is_same_v<T, __half>) {
      reinterpret_cast<__half2&>(vector[k]) = __floats2half2_rn(values[k], values[k + 1]);
    } else {
      reinterpret_cast<__nv_bfloat162&>(vector[k]) =
          __floats2bfloat162_rn(values[k], values[k + 1]);
    }
  }
  return vector;
}

}  // namespace percept::cuda
