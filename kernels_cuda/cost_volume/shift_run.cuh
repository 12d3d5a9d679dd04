// The register block of the shifted products without tensor cores: a quad of pixels by a run of
// twelve consecutive horizontal shifts. It reads one window of four aligned quads, so five loads
// feed 48 multiply-adds.
#pragma once

#include "dispatch/stubs/cost_volume/shifted_products.h"
#include "kernels_cuda/cost_volume/quads.cuh"

namespace percept::cuda {

struct ShiftRun {
  static constexpr int kSlots = 12;

  int base;  // a multiple of four; slot s is the shift base + 1 + s

  // The lowest run that reaches `shift`.
  __device__ __forceinline__ explicit ShiftRun(int shift)
      : base(floor_to_quad(shift + kQuad - 1) - kSlots) {}

  __device__ __forceinline__ int shift(int slot) const { return base + 1 + slot; }

  // Calls body(slot, used, j) for every slot, where `used` says whether it is shift j of `shifts`.
  // Starts at the top with j = `last`, and leaves `last` at the first shift below the run.
  template <class Body>
  __device__ __forceinline__ void for_each_slot(const dispatch::ShiftAxis& shifts, int& last,
                                                const Body& body) const {
#pragma unroll
    for (int slot = kSlots - 1; slot >= 0; --slot) {
      const bool used = last >= 0 && shifts[last] == shift(slot);
      body(slot, used, last);
      last -= used;
    }
  }

  // Pixel p of the quad at x, under slot s, is window[1 + s + p].
  template <bool Whole, class T, class Real>
  __device__ __forceinline__ void load_window(const T* row, int x, int width,
                                              Real (&window)[kSlots + kQuad]) const {
#pragma unroll
    for (int first = 0; first < kSlots + kQuad; first += kQuad) {
      const Quad<T> quad = load_quad<Whole>(row, x + base + first, width);
#pragma unroll
      for (int i = 0; i < kQuad; ++i) window[first + i] = Real(quad[i]);
    }
  }
};

}  // namespace percept::cuda
