// Triangulation of a rectified pair's disparities.
#pragma once

#include <cmath>
#include <cstdint>

#include "dispatch/stub.h"
#include "dispatch/view.h"

namespace percept::dispatch {

struct TriangulateArgs {
  View<1> disparity;  // of every pixel in turn, contiguous
  std::int64_t height, width;
  double focal_length[2], principal_point[2], baseline, disparity_offset;
  bool as_points;
  View<1> out;  // contiguous, float32 or float64: z, or (x, y, z)
};

// The arithmetic, on a Real or a built-in vector of them. No product is added to anything, so
// fusing changes no backend's bits.
template <class Real>
class Triangulation {
 public:
  explicit Triangulation(const TriangulateArgs& args)
      : offset_(args.disparity_offset),
        from_centre_{Addend(-args.principal_point[0]), Addend(-args.principal_point[1])},
        product_(static_cast<Real>(args.focal_length[0] * args.baseline)),
        focal_length_{static_cast<Real>(args.focal_length[0]),
                      static_cast<Real>(args.focal_length[1])} {}

  template <class V>
  PERCEPT_HOST_DEVICE V depth(V disparity) const {
    const V parallax = offset_.plus(disparity);
    const V z = product_ / (parallax > 0 ? parallax : V{});
    // Data sets mark the unknown with infinity.
    return parallax * Real(0) == 0 ? z : V{} + Real(NAN);
  }

  // A point's z.
  template <class V>
  PERCEPT_HOST_DEVICE V finite_depth(V disparity) const {
    const V z = depth(disparity);
    return z < Real(INFINITY) ? z : V{} + Real(NAN);
  }

  // Its x or y, from the pixel's column or row.
  template <class V>
  PERCEPT_HOST_DEVICE V aside(int axis, V pixel, V z) const {
    return from_centre_[axis].plus(pixel) * z / focal_length_[axis];
  }

 private:
  // A double as two parts, so that a sum which nearly cancels keeps its precision.
  struct Addend {
    Real high, low;

    explicit Addend(double value)
        : high(static_cast<Real>(value)), low(static_cast<Real>(value - high)) {}

    template <class V>
    PERCEPT_HOST_DEVICE V plus(V other) const {
      return other + high + low;
    }
  };

  Addend offset_, from_centre_[2];
  Real product_, focal_length_[2];
};

PERCEPT_DECLARE_STUB(triangulate_stub, TriangulateArgs);

}  // namespace percept::dispatch
