// Four columns of a block of vectors, which are one access.
#pragma once

#include "kernels_cuda/storage.cuh"

namespace percept::cuda {

inline constexpr int kColumns = kPerVector<float>;

struct Columns : Vector<float> {
  __host__ __device__ Columns(float value = 0) : Vector<float>{{value, value, value, value}} {}
  __device__ Columns(Vector<float> values) : Vector<float>(values) {}

  // *this += factor * other
  __device__ __forceinline__ void add(float factor, const Columns& other) {
#pragma unroll
    for (int i = 0; i < kColumns; ++i) lanes[i] += factor * other[i];
  }
  __device__ __forceinline__ friend Columns operator+(Columns a, const Columns& b) {
    return a.add(1, b), a;
  }
  __device__ __forceinline__ friend Columns operator-(Columns a, const Columns& b) {
    return a.add(-1, b), a;
  }
  __device__ __forceinline__ friend Columns operator*(Columns a, const Columns& b) {
#pragma unroll
    for (int i = 0; i < kColumns; ++i) a[i] *= b[i];
    return a;
  }
};

struct LoadColumns {
  __device__ __forceinline__ Columns operator()(const float* source) const {
    return load_vector<float>(source);
  }
};

}  // namespace percept::cuda
