// Tensors hold one of four storage types; kernels compute in float, or double for double.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#include "dispatch/view.h"

namespace percept::cuda {

template <class T>
using RealOf = std::conditional_t<std::is_same_v<T, double>, double, float>;

// Calls body(T{}) with the storage type of `dtype`, a floating one.
template <class Body>
void with_stored(dispatch::DType dtype, const Body& body) {
  switch (dtype) {
    case dispatch::DType::kFloat16:
      return body(__half{});
    case dispatch::DType::kBFloat16:
      return body(__nv_bfloat16{});
    case dispatch::DType::kFloat32:
      return body(float{});
    default:
      return body(double{});
  }
}

// For the few values that may be of any type.
template <class Real>
__device__ __forceinline__ Real read_element(const dispatch::View<1>& view, std::int64_t index) {
  using dispatch::DType;
  if (view.dtype == DType::kFloat32) return *view.at<float>(index);
  if (view.dtype == DType::kFloat64) return static_cast<Real>(*view.at<double>(index));
  if (view.dtype == DType::kFloat16) return static_cast<float>(*view.at<__half>(index));
  return static_cast<float>(*view.at<__nv_bfloat16>(index));
}

template <class Real>
struct ReadElement {
  __device__ __forceinline__ Real operator()(const dispatch::View<1>& view,
                                             std::int64_t index) const {
    return read_element<Real>(view, index);
  }
};

template <class Real>
__device__ __forceinline__ void write_element(const dispatch::View<1>& view, std::int64_t index,
                                              Real value) {
  using dispatch::DType;
  if (view.dtype == DType::kFloat32) *view.at<float>(index) = static_cast<float>(value);
  if (view.dtype == DType::kFloat64) *view.at<double>(index) = value;
  if (view.dtype == DType::kFloat16) *view.at<__half>(index) = __half(value);
  if (view.dtype == DType::kBFloat16) *view.at<__nv_bfloat16>(index) = __nv_bfloat16(value);
}

// The widest access that a thread can make.
inline constexpr int kVectorBytes = 16;

template <class T>
inline constexpr int kPerVector = kVectorBytes / sizeof(T);

template <class T, int Count = kPerVector<T>>
struct alignas(sizeof(T) * Count < kVectorBytes ? sizeof(T) * Count : kVectorBytes) Vector {
  T lanes[Count];
  __device__ T& operator[](int i) { return lanes[i]; }
  __device__ const T& operator[](int i) const { return lanes[i]; }
};

// Accesses go through a built-in type, so that they are as wide as it is.
template <class V>
using BitsOf = std::conditional_t<
    sizeof(V) == 4, unsigned,
    std::conditional_t<sizeof(V) == 8, uint2, std::conditional_t<sizeof(V) == 16, uint4, V>>>;

// Zeros if not `valid`. Choosing here, in whole words, keeps halves packed in their registers.
template <class T, int Count = kPerVector<T>>
__device__ __forceinline__ Vector<T, Count> load_vector(const void* source, bool valid = true) {
  BitsOf<Vector<T, Count>> bits = {};
  if (valid) bits = *static_cast<const decltype(bits)*>(source);
  Vector<T, Count> vector;
  memcpy(static_cast<void*>(&vector), &bits, sizeof bits);
  return vector;
}

template <class T, int Count>
__device__ __forceinline__ void store_vector(void* target, const Vector<T, Count>& vector) {
  BitsOf<Vector<T, Count>> bits;
  memcpy(static_cast<void*>(&bits), &vector, sizeof bits);
  *static_cast<decltype(bits)*>(target) = bits;
}

// By a whole block of `threads`. `bytes` is a multiple of a vector.
__device__ __forceinline__ void clear_shared(void* first, int bytes, int threads) {
#pragma unroll 2
  for (int at = threadIdx.x * kVectorBytes; at < bytes; at += threads * kVectorBytes) {
    store_vector(static_cast<char*>(first) + at, Vector<int>{});
  }
}

// For a result that the kernel does not read back. nvcc splits a plain store where a scalar path
// writes through the same pointer.
template <class T, int Count>
__device__ __forceinline__ void store_global(void* target, const Vector<T, Count>& vector) {
  static_assert(sizeof vector == 4 || sizeof vector == 8 || sizeof vector == 16);
  unsigned w[sizeof vector / 4];
  memcpy(w, &vector, sizeof vector);
  if constexpr (sizeof vector == 4) {
    asm volatile("st.global.b32 [%0], %1;" ::"l"(target), "r"(w[0]));
  } else if constexpr (sizeof vector == 8) {
    asm volatile("st.global.v2.b32 [%0], {%1, %2};" ::"l"(target), "r"(w[0]), "r"(w[1]));
  } else {
    asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(target), "r"(w[0]), "r"(w[1]),
                 "r"(w[2]), "r"(w[3]));
  }
}

// Whether each run of elements along `dim` is whole, aligned vectors of `count` elements.
template <int Rank>
bool has_vectors_along(const dispatch::View<Rank>& view, int dim, int count) {
  bool aligned =
      reinterpret_cast<std::uintptr_t>(view.data) % (count * element_size(view.dtype)) == 0 &&
      view.stride[dim] == 1 && view.size[dim] % count == 0;
  for (int other = 0; other < Rank; ++other) {
    aligned &= other == dim || view.size[other] == 1 || view.stride[other] % count == 0;
  }
  return aligned;
}

}  // namespace percept::cuda
