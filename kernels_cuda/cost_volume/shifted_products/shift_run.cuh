// The register block of the shifted products without tensor cores: a quad of pixels by a run of
// twelve consecutive horizontal shifts. It reads one window of four aligned quads, so five loads
// feed 48 multiply-adds.
#pragma once

#include "dispatch/stubs/cost_volume/shifted_products.h"
#include "kernels_cuda/cost_volume/quads.cuh"

namespace percept::cuda {

// Goes through the horizontal shifts from the highest down.
class ShiftRun {
 public:
  static constexpr int kSlots = 12;
  static constexpr int kWindow = kSlots + kQuad;

  // A bit for the top slot, and for every step-th below it.
  static unsigned pattern(int step) {
    unsigned bits = 0;
    for (int slot = kSlots - 1; slot >= 0; slot -= step) bits |= 1U << slot;
    return bits;
  }

  // The lowest run that reaches shift `last`.
  __device__ __forceinline__ ShiftRun(const dispatch::ShiftAxis& shifts, unsigned pattern, int last)
      : base_(floor_to_quad(shifts[last] + kQuad - 1) - kSlots),
        used_((pattern >> (shift(kSlots - 1) - shifts[last])) &
              (~0U << max(shifts.first - shift(0), 0))) {}

  __device__ __forceinline__ int shift(int slot) const { return base_ + 1 + slot; }
  __device__ __forceinline__ int shifts_used() const { return __popc(used_); }

  // Calls body(slot, used, plane) for every slot from the top. `plane` starts as that of shift
  // `last` in a volume, and moves on by `stride` after each slot that is one of the shifts.
  template <class T, class Body>
  __device__ __forceinline__ void for_each_slot(T* plane, std::int64_t stride,
                                                const Body& body) const {
#pragma unroll
    for (int slot = kSlots - 1; slot >= 0; --slot) {
      const bool used = (used_ >> slot & 1) != 0;
      body(slot, used, pinned(plane));
      if (used) plane -= stride;
    }
  }

  // From the quad at x. Its pixel p under slot s is window[1 + s + p].
  template <bool Whole, class T, class Real>
  __device__ __forceinline__ void load_window(const T* quad, int x, int width,
                                              Real (&window)[kWindow]) const {
    const T* start = pinned(quad + base_);
#pragma unroll
    for (int first = 0; first < kWindow; first += kQuad) {
      const Quad<T> values = load_quad<Whole>(start + first, x + base_ + first, width);
#pragma unroll
      for (int i = 0; i < kQuad; ++i) window[first + i] = Real(values[i]);
    }
  }

  // Zeroes the values of the pixels that a slot's shift takes out of the row.
  template <class Real>
  __device__ __forceinline__ void clip(int x, int width, Real (&values)[kSlots][kQuad]) const {
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot) {
#pragma unroll
      for (int k = 0; k < kQuad; ++k) {
        if (!is_within(x + shift(slot + k), width)) values[slot][k] = 0;
      }
    }
  }

 private:
  int base_;  // a multiple of four
  unsigned used_;
};

}  // namespace percept::cuda
