// The overlap of rotated boxes, and greedy suppression.
//
// In one box's frame, clamping the other's outline into it gives the outline of their intersection.
// That area is an integral along four edges, with no vertex to find and no case to tell apart, so
// it is continuous in the inputs: identical, touching and parallel boxes are ordinary. All is in
// double, so that rounding to float32 gives every backend the same answer.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "dispatch/stub.h"
#include "dispatch/view.h"

namespace percept::dispatch {

inline constexpr int kMaxBoxes = 1 << 24;

// V is a double, or a vector of them.
template <class V>
struct Box {
  V x, y, reach;  // a circle around it; x is NaN if it has no area
  V half_length, half_width, cos, sin;

  PERCEPT_HOST_DEVICE auto is_near(const Box& other) const {
    const V dx = other.x - x, dy = other.y - y, limit = reach + other.reach;
    return dx * dx + dy * dy < limit * limit;
  }
};

// at(i) reads one of (x, y, length, width, yaw).
template <class At>
PERCEPT_HOST_DEVICE Box<double> box_from(const At& at) {
  const double length = at(2), width = at(3), yaw = at(4);
  const double reach = std::sqrt(length * length + width * width) / 2;
  const bool has_area = length > 0 && width > 0 && std::isfinite(reach + yaw);
  return {has_area ? at(0) : NAN, at(1),        reach, length / 2, width / 2,
          std::cos(yaw),          std::sin(yaw)};
}

// For boxes that are near.
template <class V>
PERCEPT_HOST_DEVICE __attribute__((always_inline)) inline V iou_of(const Box<V>& a,
                                                                   const Box<V>& b) {
  using std::copysign, std::fabs, std::max, std::min;
  const V zero(0), one(1), tiny(1e-150), w = a.half_length, h = a.half_width;
  const auto within = [](V value, V limit) { return min(max(value, -limit), limit); };
  const auto share = [&](V value) { return min(max(value, zero), one); };

  const V dx = b.x - a.x, dy = b.y - a.y;
  const V x = dx * a.cos + dy * a.sin, y = dy * a.cos - dx * a.sin;
  const V cos = b.cos * a.cos + b.sin * a.sin, sin = b.sin * a.cos - b.cos * a.sin;
  const V along_x = cos * b.half_length, along_y = sin * b.half_length;
  const V across_x = -sin * b.half_width, across_y = cos * b.half_width;

  // The integral of clamp(x) d clamp(y) along the edge centre + t * half, for t from -1 to 1.
  const auto edge = [&](V centre_x, V centre_y, V half_x, V half_y) {
    const V y0 = within(centre_y - half_y, h), y1 = within(centre_y + half_y, h);
    const V inverse = copysign(one / max(fabs(half_y), tiny), half_y);
    const V x0 = centre_x + half_x * within((y0 - centre_y) * inverse, one);
    const V x1 = centre_x + half_x * within((y1 - centre_y) * inverse, one);
    const V left = min(x0, x1), right = max(x0, x1), per_x = one / max(right - left, tiny);
    const V before = share((-w - left) * per_x), beyond = share((right - w) * per_x);
    const V middle = (within(left, w) + within(right, w)) * V(0.5);
    return (y1 - y0) * (w * (beyond - before) + (one - before - beyond) * middle);
  };
  const V integral = edge(x + along_x, y + along_y, across_x, across_y) +
                     edge(x + across_x, y + across_y, -along_x, -along_y) +
                     edge(x - along_x, y - along_y, -across_x, -across_y) +
                     edge(x - across_x, y - across_y, along_x, along_y);

  const V area_a = V(4) * w * h, area_b = V(4) * b.half_length * b.half_width;
  const V common = min(integral, min(area_a, area_b));
  const V iou = share(common / max(area_a + area_b - common, tiny));
  return (iou + V(128)) - V(128);  // to 3e-14, which turns the rounding errors of a touch into 0
}

struct BoxIouArgs {
  const double *a, *b;  // [N, 5] and [M, 5]
  View<2> out;          // [N, M], contiguous, float32 or float64
};

struct NmsArgs {
  View<2> shapes;              // [N, 5] boxes or [N, 2] centres, of any type
  const std::int64_t* order;   // [N], best first
  const std::int64_t* labels;  // [N], or null
  double threshold;            // of the IoU, or of the centres' distance
  std::int64_t* kept;          // [N + 1]: the indices, then -1s, and last their number

  PERCEPT_HOST_DEVICE int count() const { return static_cast<int>(shapes.size[0]); }
  PERCEPT_HOST_DEVICE bool has_boxes() const { return shapes.size[1] == 5; }

  // Centres are circles, which suppress whatever they are near. read() is as in DecodeArgs.
  template <class Read>
  PERCEPT_HOST_DEVICE Box<double> box(std::int64_t index, const Read& read) const {
    const auto at = [&](int column) -> double {
      return read(View<1>{shapes.data, shapes.dtype, {0}, {1}},
                  index * shapes.stride[0] + column * shapes.stride[1]);
    };
    return has_boxes() ? box_from(at) : Box<double>{at(0), at(1), threshold / 2, 0, 0, 0, 0};
  }

  // As comparing box_iou_bev's float32 result would.
  PERCEPT_HOST_DEVICE bool exceeds(double iou) const {
    return static_cast<float>(iou) > static_cast<float>(threshold);
  }
};

PERCEPT_DECLARE_STUB(box_iou_stub, BoxIouArgs);
PERCEPT_DECLARE_STUB(nms_stub, NmsArgs);

}  // namespace percept::dispatch
