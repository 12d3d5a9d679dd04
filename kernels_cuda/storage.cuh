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

// Calls body(T{}) with the storage type of `dtype`.
template <class Body>
void with_stored(dispatch::DType dtype, const Body& body) {
  switch (dtype) {
    case dispatch::DType::kFloat16:
      return body(__half{});
    case dispatch::DType::kBFloat16:
      return body(__nv_bfloat16{});
    case dispatch::DType::kFloat32:
      return body(float{});
    case dispatch::DType::kFloat64:
      return body(double{});
  }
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

// Accesses go through a built-in type, which the compiler never splits into narrower ones.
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
