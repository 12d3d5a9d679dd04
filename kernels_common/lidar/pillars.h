// A pillar's decorated points, and the pillars' features on a canvas.
#pragma once

#include <cstdint>

#include "dispatch/stub.h"
#include "dispatch/view.h"

namespace percept::dispatch {

// A place as a number near it and the rest, which keeps the digits of a cloud far from the origin.
template <class Real>
struct Landmark {
  Real near, rest;

  PERCEPT_HOST_DEVICE Real offset_of(Real position) const { return position - near - rest; }
};

// Appends xyz less the pillar's mean, and less its cell's centre. The mean is summed around the
// first point, in kPartialSums sums that take the points in turn and are then joined as a tree of
// neighbours. Every backend keeps that order, and so gives the same bits.
struct PillarFeaturesArgs {
  static constexpr int kPartialSums = 8;

  View<3> voxels, out;         // contiguous, float32 or float64: [V, P, F] and [V, P, F + 5 or 6]
  const std::int32_t* coords;  // [V, 3] as (z, y, x)
  const std::int32_t* counts;  // clamped to 0 to P
  double low[3], step[3];
  int relative_axes = 0;  // the first columns, which repeat the offsets from the centre

  PERCEPT_HOST_DEVICE int count(std::int64_t pillar) const {
    const int given = counts[pillar], most = static_cast<int>(voxels.size[1]);
    return given < 0 ? 0 : given < most ? given : most;
  }
  // A float holds neither the grid's corner nor its step.
  template <class Real>
  PERCEPT_HOST_DEVICE Landmark<Real> centre(std::int64_t pillar, int axis) const {
    const double exact = low[axis] + (coords[3 * pillar + 2 - axis] + 0.5) * step[axis];
    return {static_cast<Real>(exact), static_cast<Real>(exact - static_cast<Real>(exact))};
  }
};

// Elements are only moved, so the kernels know them by their size. A cell belongs to the last row
// that names it.
struct ScatterArgs {
  View<2> features;            // [V, C], contiguous
  View<3> canvas;              // [B, C, ny * nx], contiguous; not empty
  const std::int32_t* coords;  // [V, 4] as (b, z, y, x)
  int height, width;
  bool backward;  // from the canvas to the features, with zeros for the rows that own no cell

  PERCEPT_HOST_DEVICE std::int64_t cells() const { return canvas.size[2]; }

  // In [B, ny * nx], or -1.
  PERCEPT_HOST_DEVICE std::int64_t cell_of(std::int64_t row) const {
    const int b = coords[4 * row], y = coords[4 * row + 2], x = coords[4 * row + 3];
    const bool inside = b >= 0 && b < canvas.size[0] && y >= 0 && y < height && x >= 0 && x < width;
    return inside ? (std::int64_t{b} * height + y) * width + x : -1;
  }

  // Calls body(Bits{}) with an integer of the elements' size.
  template <class Body>
  void with_bits(const Body& body) const {
    const int size = element_size(canvas.dtype);
    size == 2 ? body(std::uint16_t{}) : size == 4 ? body(std::uint32_t{}) : body(std::uint64_t{});
  }
};

PERCEPT_DECLARE_STUB(pillar_features_stub, PillarFeaturesArgs);
PERCEPT_DECLARE_STUB(scatter_stub, ScatterArgs);

}  // namespace percept::dispatch
