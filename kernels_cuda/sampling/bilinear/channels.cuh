// The channels that a lane holds at one time, and their way to and from a map of any strides.
#pragma once

#include <cstdint>

#include "dispatch/view.h"
#include "kernels_cuda/storage.cuh"

namespace percept::cuda::bilinear {

// Doubles are never moved as vectors.
template <class T>
inline constexpr int kRunOf = sizeof(T) == 2 ? 8 : 4;

// Whether its channels are moved as vectors of `run`.
inline bool has_runs(const dispatch::View<4>& map, int run) {
  return map && map.dtype != dispatch::DType::kFloat64 && has_vectors_along(map, 1, run);
}

// Count channels, in runs of Run neighbours. The lanes of a team take runs in turn.
template <class T, int Count, int Run = kRunOf<T>>
struct Channels {
  int first, gap, end;  // `gap` is from one run to the next, and `end` the map's channel count

  // The first Count * lanes channels are part 0.
  __device__ __forceinline__ Channels(int part, int lane, int lanes, std::int64_t channels)
      : first(part * lanes * Count + lane * Run),
        gap(lanes * Run),
        end(static_cast<int>(channels)) {}

  __device__ __forceinline__ int operator[](int i) const { return first + i / Run * gap + i % Run; }
  __device__ __forceinline__ bool has(int i) const { return (*this)[i] < end; }
  __device__ __forceinline__ bool is_whole() const { return has(Count - 1); }
  __device__ __forceinline__ void advance() { first += Count / Run * gap; }

  // `pixel` points at channel 0. Channels past the end are 0, and all are unless `valid`.
  template <bool Vectors, bool Whole = false>
  __device__ __forceinline__ void load(T (&to)[Count], const T* pixel, std::int64_t stride,
                                       bool valid = true) const {
#pragma unroll
    for (int i = 0; i < Count; i += Run) {
      if constexpr (Vectors) {
        const auto run = load_vector<T, Run>(pixel + (*this)[i], valid && (Whole || has(i)));
#pragma unroll
        for (int k = 0; k < Run; ++k) to[i + k] = run[k];
      } else {
        const T* source = pixel + (*this)[i] * stride;
#pragma unroll
        for (int k = 0; k < Run; ++k, source += stride)
          to[i + k] = valid && (Whole || has(i + k)) ? *source : T{};
      }
    }
  }

  // The same, without a condition for each channel where none is needed.
  __device__ __forceinline__ void load(T (&to)[Count], const T* pixel, std::int64_t stride,
                                       bool vectors) const {
    if (sizeof(T) < 8 && vectors) return load<sizeof(T) < 8>(to, pixel, stride);
    is_whole() ? load<false, true>(to, pixel, stride) : load<false>(to, pixel, stride);
  }

  template <class Real>
  __device__ __forceinline__ void store(const Real (&from)[Count], T* pixel, std::int64_t stride,
                                        bool vectors) const {
    if constexpr (sizeof(T) < 8) {
      if (vectors) {
#pragma unroll
        for (int i = 0; i < Count; i += Run) {
          Vector<T, Run> run;
#pragma unroll
          for (int k = 0; k < Run; ++k) run[k] = T(from[i + k]);
          if (has(i)) store_global(pixel + (*this)[i], run);
        }
        return;
      }
    }
    is_whole() ? store_each<true>(from, pixel, stride) : store_each<false>(from, pixel, stride);
  }

 private:
  template <bool Whole, class Real>
  __device__ __forceinline__ void store_each(const Real (&from)[Count], T* pixel,
                                             std::int64_t stride) const {
#pragma unroll
    for (int i = 0; i < Count; i += Run) {
      T* target = pixel + (*this)[i] * stride;
#pragma unroll
      for (int k = 0; k < Run; ++k, target += stride) {
        if (Whole || has(i + k)) *target = T(from[i + k]);
      }
    }
  }
};

// Calls body(T{}, vectors) with the storage type, and `vectors` as a constant.
template <class Body>
void with_access(dispatch::DType dtype, bool vectors, const Body& body) {
  with_stored(dtype, [&]<class T>(T) {
    vectors ? body(T{}, std::bool_constant<sizeof(T) < 8>{}) : body(T{}, std::false_type{});
  });
}

}  // namespace percept::cuda::bilinear
