// Where a pixel's window of taps lies in a feature map. Every backend takes this from here.
#pragma once

#include <cmath>
#include <cstdint>

#include "dispatch/view.h"

namespace percept::dispatch {

// Beyond every image, and still safe to add a window to.
inline constexpr int kFarAway = 1 << 30;

// What the position tensor holds. Exported models store these numbers.
enum class Anchor : std::uint8_t {
  kOffset,  // (x, y) relative to the pixel
  kFlow,    // (x, y) in level 0; each level halves both
  kStereo,  // x in level 0; the window stays on the pixel's row
};

// One axis of a window: `taps` samples `dilation` apart. Interpolation commutes with the dot
// product, so a blended tap is a mix of the dot products at two neighbouring integer points.
struct WindowAxis {
  int taps;
  int dilation;
  bool blends;

  // From the first integer point to the last, for a run of `count` taps.
  PERCEPT_HOST_DEVICE int span(int count) const { return (count - 1) * dilation + 1 + blends; }
};

template <class Real>
struct Placement {
  int y, x;     // the integer point of tap (0, 0)
  Real fy, fx;  // how far the tap lies beyond it, in [0, 1]; both NaN for a NaN position
};

struct Window {
  Anchor anchor;
  WindowAxis y, x;

  static Window centred(Anchor anchor, int radius_y, int radius_x, int dilation, bool bilinear) {
    return {anchor,
            {2 * radius_y + 1, dilation, bilinear && anchor != Anchor::kStereo},
            {2 * radius_x + 1, dilation, bilinear}};
  }

  // `position` is [B, 2, H, W] (or [B, 1, H, W] for stereo), float32 or float64.
  template <class Real>
  PERCEPT_HOST_DEVICE Placement<Real> place(const View<4>& position, int level, std::int64_t batch,
                                            int row, int column) const {
    return position.dtype == DType::kFloat64
               ? place_from<Real, double>(position, level, batch, row, column)
               : place_from<Real, float>(position, level, batch, row, column);
  }

 private:
  template <class Real, class Position>
  PERCEPT_HOST_DEVICE Placement<Real> place_from(const View<4>& position, int level,
                                                 std::int64_t batch, int row, int column) const {
    const Position* xy = position.at<const Position>(batch, 0, row, column);
    const Position shrink = Position(1) / static_cast<Position>(1 << level);
    const Position px = xy[0] * shrink;
    const Position py = anchor == Anchor::kStereo ? 0 : xy[position.stride[1]] * shrink;
    constexpr auto kFar = static_cast<Position>(kFarAway);
    if (!(std::fabs(px) < kFar && std::fabs(py) < kFar)) {
      const Real fraction = std::isnan(px) || std::isnan(py) ? Real(NAN) : Real(0);
      return {kFarAway, kFarAway, fraction, fraction};
    }
    // The pixel's own index is added as an integer, so that no fraction is rounded away.
    Placement<Real> placement{};
    split(y, py, anchor == Anchor::kFlow ? 0 : row, placement.y, placement.fy);
    split(x, px, anchor == Anchor::kOffset ? column : 0, placement.x, placement.fx);
    return placement;
  }

  template <class Real, class Position>
  PERCEPT_HOST_DEVICE static void split(const WindowAxis& axis, Position centre, int base,
                                        int& first, Real& fraction) {
    const Position whole = std::floor(centre);
    const Position rest = centre - whole;
    const bool rounds_up = !axis.blends && rest >= Position(0.5);
    first = base + static_cast<int>(whole) + rounds_up - axis.taps / 2 * axis.dilation;
    fraction = axis.blends ? static_cast<Real>(rest) : Real(0);
  }
};

}  // namespace percept::dispatch
