// How sites are tied to an image. kernels_cpu/sampling/strip.h does the same with vectors.
//
// A site is a pixel of a flow or a tap of a patch. Its position lies in a cell, the square between
// four pixels of the image. Those are its corners, 0 to 3 in reading order, and each has a share.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "dispatch/view.h"

namespace percept::dispatch {

inline constexpr int kCorners = 4;

// Of all the patches of an image. It leaves an int room for a tile beyond the last.
inline constexpr std::int64_t kMaxPatchTaps = 1 << 30;

template <class Real>
struct Cell {
  struct Axis {
    int first;      // the pixel at or before the position
    Real fraction;  // from 0 to 1, or NaN
    bool slides;    // false where the position was clamped
  };
  Axis y, x;
  unsigned inside;  // bit k is set if corner k lies in the image

  PERCEPT_HOST_DEVICE bool has(int corner) const { return (inside >> corner & 1) != 0; }
  PERCEPT_HOST_DEVICE bool is_interior() const { return inside == 0b1111; }
  PERCEPT_HOST_DEVICE int row(int corner) const { return y.first + corner / 2; }
  PERCEPT_HOST_DEVICE int column(int corner) const { return x.first + corner % 2; }

  PERCEPT_HOST_DEVICE Real share(int corner) const {
    return (corner / 2 != 0 ? y.fraction : 1 - y.fraction) *
           (corner % 2 != 0 ? x.fraction : 1 - x.fraction);
  }
};

// What each pixel of the image is divided by: max(total + added, least).
struct Divisor {
  View<4> totals;  // [B, 1, image height, image width]; if absent, nothing is divided
  double added = 0, least = -HUGE_VAL;
  bool skips_zero = false;  // 1 stands in for 0

  template <class Real>
  struct Value {
    Real value;
    bool follows_total;
  };

  template <class Real>
  PERCEPT_HOST_DEVICE Value<Real> at(std::int64_t batch, int y, int x) const {
    const Real total = *totals.at<const Real>(batch, 0, y, x) + static_cast<Real>(added);
    if (total < static_cast<Real>(least)) return {static_cast<Real>(least), false};
    if (skips_zero && total == 0) return {1, false};
    return {total, true};
  }
};

// Weights and totals have the type that is computed in.
struct Sites {
  // Float32 or float64, as (x, y). A flow is [B, 2, height, width]. The centres of patches are
  // [B, 2, 1, N], and their sites are one row of N * taps.
  View<4> positions;
  int height, width;
  int image_height, image_width;

  int taps = 0;  // of a patch, or 0 for a flow
  int radius_y = 0, radius_x = 0;
  bool x_is_slow = false;

  bool clamps = false;
  bool drops_nan = false;  // a NaN position is nowhere, like an infinite one
  View<4> weights = {};    // [B, 1, height, width]; if absent, 1
  Divisor divisor = {};

  template <class Real>
  [[gnu::always_inline]] PERCEPT_HOST_DEVICE Cell<Real> cell(std::int64_t batch, int y,
                                                             int x) const {
    int base_y = y, base_x = x;
    if (taps > 0) {
      const unsigned fast_taps = 2 * (x_is_slow ? radius_y : radius_x) + 1;
      const unsigned tap = static_cast<unsigned>(x) % taps;
      const auto slow = static_cast<int>(tap / fast_taps), fast = static_cast<int>(tap % fast_taps);
      base_y = (x_is_slow ? fast : slow) - radius_y, base_x = (x_is_slow ? slow : fast) - radius_x;
      x = static_cast<int>(static_cast<unsigned>(x) / taps);
    }
    if (positions.dtype == DType::kFloat64) {
      const double* xy = positions.at<const double>(batch, 0, y, x);
      return locate<Real, double>(xy[positions.stride[1]], xy[0], base_y, base_x);
    }
    const float* xy = positions.at<const float>(batch, 0, y, x);
    return locate<Real, Real>(xy[positions.stride[1]], xy[0], base_y, base_x);
  }

  template <class Real>
  PERCEPT_HOST_DEVICE Real weight(std::int64_t batch, int y, int x) const {
    return weights ? *weights.at<const Real>(batch, 0, y, x) : 1;
  }

  // What a site multiplies its corners by. One outside the image is read as 0.
  template <class Real>
  [[gnu::always_inline]] PERCEPT_HOST_DEVICE void factors(const Cell<Real>& cell,
                                                          std::int64_t batch, int y, int x,
                                                          Real (&of)[kCorners]) const {
    for (int k = 0; k < kCorners; ++k) of[k] = cell.share(k);
    if (!weights && !divisor.totals) return;
    const Real own = weight<Real>(batch, y, x);
    for (int k = 0; k < kCorners; ++k) {
      if (!cell.has(k)) continue;
      of[k] *= own;
      if (divisor.totals) of[k] /= divisor.at<Real>(batch, cell.row(k), cell.column(k)).value;
    }
  }

  // Beyond every image, and still safe to add a pixel's index to.
  static constexpr int kFar = 1 << 30;

  template <class Real, class Position>
  [[gnu::always_inline]] PERCEPT_HOST_DEVICE Cell<Real> locate(Position y, Position x, int base_y,
                                                               int base_x) const {
    // Without branches, behind which a GPU would wait for one load before it starts the next.
    const bool is_nan = static_cast<int>(std::isnan(y)) | static_cast<int>(std::isnan(x));
    const typename Cell<Real>::Axis nowhere{kFar, drops_nan ? 0 : Real(NAN), true};
    Cell<Real> cell{split<Real>(y, base_y, image_height), split<Real>(x, base_x, image_width), 0};
    if (is_nan) cell.y = cell.x = nowhere;
    const auto within = [](int index, unsigned size) {
      return static_cast<unsigned>(index) < size;
    };
    const unsigned columns = (within(cell.x.first, image_width) ? 1 : 0) |
                             (within(cell.x.first + 1, image_width) ? 2 : 0);
    cell.inside = (within(cell.y.first, image_height) ? columns : 0) |
                  (within(cell.y.first + 1, image_height) ? columns << 2 : 0);
    return cell;
  }

 private:
  // `base` is added as an integer, so that no fraction is rounded away.
  template <class Real, class Position>
  [[gnu::always_inline]] PERCEPT_HOST_DEVICE typename Cell<Real>::Axis split(Position position,
                                                                             int base,
                                                                             int size) const {
    constexpr auto kMost = static_cast<Position>(kFar);
    position = position < kMost ? position : kMost;
    position = position > -kMost ? position : -kMost;
    const Position whole = std::floor(position), rest = position - whole;
    const int first = base + static_cast<int>(whole);
    const bool is_after = first >= size - 1, is_before = first < (rest == 0 ? 1 : 0);
    const bool is_clamped = clamps & (is_after | is_before);
    const int edge = is_after ? size - 1 : 0;
    return {is_clamped ? edge : first, is_clamped ? 0 : static_cast<Real>(rest), !is_clamped};
  }
};

}  // namespace percept::dispatch
