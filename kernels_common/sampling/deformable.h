// Deformable attention: each group of a query is a weighted sum of P bilinear samples of the value.
// The samples are called points, and each level has a consecutive run of them.
//
// No view is empty, though a level may have no pixels or no points. The locations and the weights
// each have the value's type or the one that it is computed in. What a query's group has of an
// input is dense: its D channels, its P weights and its 2 P coordinates. The other strides are any,
// and nothing is aligned beyond an element. What is written is contiguous.
#pragma once

#include <cmath>
#include <cstdint>

#include "dispatch/stub.h"
#include "dispatch/view.h"
#include "kernels_common/cost_volume/limits.h"
#include "kernels_common/sampling/sites.h"

namespace percept::dispatch {

inline constexpr std::int64_t kMaxDeformablePixels = 1 << 30;  // S, so that an int holds a pixel
inline constexpr std::int64_t kMaxDeformableSide = 1 << 22;    // so that a float holds half pixels
inline constexpr std::int64_t kMaxDeformablePoints = 1 << 12;  // P

struct DeformableLevel {
  int height, width;
  int start;  // its first pixel along S

  // Of a corner that lies inside.
  template <class Real>
  PERCEPT_HOST_DEVICE int pixel(const Cell<Real>& cell, int corner) const {
    return start + cell.row(corner) * width + cell.column(corner);
  }

  // A corner outside is read as 0, and still multiplied by its share and the weight. So an infinite
  // location adds 0, and one with a NaN, which has no corner inside, adds NaN.
  template <class Real>
  [[gnu::always_inline]] PERCEPT_HOST_DEVICE Cell<Real> cell(Real x, Real y) const {
    if (std::isnan(x) || std::isnan(y)) return {{0, Real(NAN), true}, {0, Real(NAN), true}, 0};
    const auto split = [](Real location, int size) -> typename Cell<Real>::Axis {
      location = std::fmin(std::fmax(location, Real(-1)), Real(2));  // both miss any level
      // The fraction is rounded once, however wide the level, and the cell is the exact one.
      const Real whole = std::floor(std::fma(location, Real(size), Real(-0.5)));
      const Real fraction = std::fma(location, Real(size), Real(-0.5) - whole);
      if (fraction < 0) return {static_cast<int>(whole) - 1, fraction + 1, true};
      return {static_cast<int>(whole), fraction, true};
    };
    const auto within = [](int first, unsigned size) {
      const auto index = static_cast<unsigned>(first);
      return (index < size ? 1U : 0U) | (index + 1 < size ? 2U : 0U);
    };
    Cell<Real> found{split(y, height), split(x, width), 0};
    const unsigned rows = within(found.y.first, height), columns = within(found.x.first, width);
    found.inside = ((rows & 1) != 0 ? columns : 0) | ((rows & 2) != 0 ? columns << 2 : 0);
    return found;
  }
};

struct DeformableLevels {
  int count;
  int first_point[kMaxLevels + 1];  // of each level; from `count` on, P

  // [L, 2] as (H, W) on the device, int32 or int64, with any strides. Nobody has checked it. It is
  // absent on the CPU, and wherever the host knows the sizes, and then `known` has the levels.
  View<2> sizes;
  DeformableLevel known[kMaxLevels];

  PERCEPT_HOST_DEVICE int level_of(int point) const {
    int level = 0;
    for (int l = 1; l < kMaxLevels; ++l) level += point >= first_point[l] ? 1 : 0;
    return level;
  }

  // Writes `count` levels. False if the sizes are not those of `pixels` pixels: no level may then
  // be used, and a kernel fills all that it writes with NaN.
  PERCEPT_HOST_DEVICE bool read(std::int64_t pixels, DeformableLevel* levels) const {
    std::int64_t start = 0;
    for (int l = 0; l < count; ++l) {
      const std::int64_t height = sizes ? given(l, 0) : known[l].height;
      const std::int64_t width = sizes ? given(l, 1) : known[l].width;
      if (!is_side(height) || !is_side(width)) return false;
      levels[l] = {static_cast<int>(height), static_cast<int>(width), static_cast<int>(start)};
      start += height * width;
    }
    return start == pixels;
  }

  PERCEPT_HOST_DEVICE std::int64_t given(int level, int axis) const {
    return sizes.dtype == DType::kInt64 ? *sizes.at<const std::int64_t>(level, axis)
                                        : *sizes.at<const std::int32_t>(level, axis);
  }
  PERCEPT_HOST_DEVICE static bool is_side(std::int64_t size) {
    return 0 <= size && size <= kMaxDeformableSide;
  }
};

struct DeformableInputs {
  View<4> value;      // [B, S, G, D]
  View<5> locations;  // [B, Q, G, P, 2] as (x, y), from 0 to 1 across a level
  View<4> weights;    // [B, Q, G, P]
  DeformableLevels levels;
  bool softmax;  // of the weights over P, less their largest
};

struct DeformableArgs : DeformableInputs {
  View<4> out;  // [B, Q, G, D], of the value's type
};

// Any of the gradients may be absent, but not all. Each has the shape and type of what it belongs
// to, and is written whole.
struct DeformableBackwardArgs : DeformableInputs {
  View<4> grad;  // like `out`, with the strides of an input
  View<4> grad_value;
  View<5> grad_locations;
  View<4> grad_weights;
  bool deterministic;  // grad_value repeats bit for bit; the others always do
};

template <class Real>
struct PointSlopes {
  Real x, y;

  // With `softmax`, a logit's gradient is weight * (this - the sum over P of weight * this).
  Real weight;
};

// From the dot products of `grad` with the corners, which are 0 for those outside. `weight` is the
// one after the softmax. Real may be a vector of points.
template <class Real>
[[gnu::always_inline]] PERCEPT_HOST_DEVICE inline PointSlopes<Real> slopes_of_point(
    const Real (&dots)[kCorners], Real fraction_x, Real fraction_y, Real width, Real height,
    Real weight) {
  const auto mix = [](Real first, Real second, Real t) { return first * (1 - t) + second * t; };
  const Real upper = mix(dots[0], dots[1], fraction_x), lower = mix(dots[2], dots[3], fraction_x);
  return {weight * width * mix(dots[1] - dots[0], dots[3] - dots[2], fraction_y),
          weight * height * (lower - upper), mix(upper, lower, fraction_y)};
}

PERCEPT_DECLARE_STUB(deformable_attention_stub, DeformableArgs);
PERCEPT_DECLARE_STUB(deformable_attention_backward_stub, DeformableBackwardArgs);

}  // namespace percept::dispatch
