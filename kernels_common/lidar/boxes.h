// The overlap of rotated boxes, and greedy suppression.
//
// In the smaller box's frame, clamping the other's outline into it gives the outline of their
// intersection. That area is an integral along four edges, with no vertex to find and no case to
// tell apart, so it is continuous in the inputs: identical, touching and parallel boxes are
// ordinary. Overlaps are in double, so that rounding to float32 gives every backend the same
// answer.
//
// Most GPUs run double at a 32nd of float's speed or less. So they find the near pairs among rough
// boxes, and suppression takes an overlap in double only where that in float is too close to call.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "dispatch/stub.h"
#include "dispatch/view.h"

namespace percept::dispatch {

inline constexpr int kMaxBoxes = 1 << 24;

// read(view, offset) gives an element of any floating type as a double.
template <int Rank, class Read, class... Index>
PERCEPT_HOST_DEVICE double element(const View<Rank>& view, const Read& read, Index... index) {
  std::int64_t offset = 0;
  int dim = 0;
  ((offset += index * view.stride[dim++]), ...);
  return read(View<1>{view.data, view.dtype, {0}, {1}}, offset);
}

// V is a double, a vector of them, or a float.
template <class V>
struct Box {
  V x, y, reach;  // a circle around it; x is NaN if it has no area
  V half_length, half_width, cos, sin;

  PERCEPT_HOST_DEVICE auto is_near(const Box& other) const {
    const V dx = other.x - x, dy = other.y - y, limit = reach + other.reach;
    return dx * dx + dy * dy < limit * limit;
  }
  PERCEPT_HOST_DEVICE V area() const { return V(4) * half_length * half_width; }
};

template <class Mask, class V>
PERCEPT_HOST_DEVICE V either(const Mask& is_first, const V& first, const V& second) {
  if constexpr (std::is_same_v<Mask, bool>) {
    return is_first ? first : second;
  } else {
    return select(is_first, first, second);
  }
}

template <class Mask, class V>
PERCEPT_HOST_DEVICE __attribute__((always_inline)) inline Box<V> either(const Mask& is_first,
                                                                        const Box<V>& first,
                                                                        const Box<V>& second) {
  return {either(is_first, first.x, second.x),
          either(is_first, first.y, second.y),
          either(is_first, first.reach, second.reach),
          either(is_first, first.half_length, second.half_length),
          either(is_first, first.half_width, second.half_width),
          either(is_first, first.cos, second.cos),
          either(is_first, first.sin, second.sin)};
}

// at(i) reads one of (x, y, length, width, yaw).
template <class At>
PERCEPT_HOST_DEVICE Box<double> box_from(const At& at) {
  const double length = at(2), width = at(3), yaw = at(4);
  const double reach = std::sqrt(length * length + width * width) / 2;
  const bool has_area = length > 0 && width > 0 && std::isfinite(reach + yaw);
  return {has_area ? at(0) : NAN, at(1),        reach, length / 2, width / 2,
          std::cos(yaw),          std::sin(yaw)};
}

// In float, with a circle that is wider by what the rounding moves it. So boxes that are near stay
// so.
PERCEPT_HOST_DEVICE inline Box<float> rough(const Box<double>& box) {
  // Nothing is so far that its square overflows, or so small that it underflows. NaN stays NaN.
  const auto within = [](float at) { return at > 1e18F ? 1e18F : at < -1e18F ? -1e18F : at; };
  const float x = within(float(box.x)), y = within(float(box.y));
  const float reach = float(box.reach) * (1 + 0x1p-20F) + (std::fabs(x) + std::fabs(y)) * 0x1p-22F;
  return {x,
          y,
          reach + 1e-18F,
          float(box.half_length),
          float(box.half_width),
          float(box.cos),
          float(box.sin)};
}

// For boxes that are near.
template <class V>
PERCEPT_HOST_DEVICE __attribute__((always_inline)) inline V iou_of(const Box<V>& first,
                                                                   const Box<V>& second) {
  using std::copysign, std::fabs, std::max, std::min;
  // Rounding errors grow with the frame's box, and would swamp a tiny one in a large one's frame.
  const auto is_smaller = first.area() <= second.area();
  const Box<V> a = either(is_smaller, first, second), b = either(is_smaller, second, first);
  constexpr bool kIsFloat = std::is_same_v<V, float>;
  const V zero(0), one(1), tiny(kIsFloat ? 1e-18 : 1e-150), w = a.half_length, h = a.half_width;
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

  if constexpr (kIsFloat) return integral / (a.area() + b.area() - integral);

  // Within rounding errors of none or all of `a`, it is just that: a touch gives 0, and a twin 1.
  const V whole = a.area(), error = min(V(0x1p-46) * (a.reach + b.reach) * (w + h), whole * V(0.5));
  const V common =
      either(integral < error, zero, either(integral > whole - error, whole, integral));
  return share(common / max(b.area() + (whole - common), tiny));
}

// An overlap in float, and how far the exact one may be from it. That may be NaN or infinite.
struct RoughIou {
  float value, error;

  // The second centre less the first comes from the exact boxes, which may be far from the origin.
  PERCEPT_HOST_DEVICE RoughIou(Box<float> first, Box<float> second, float dx, float dy) {
    first.x = first.y = 0, second.x = dx, second.y = dy;
    const float reach = first.reach + second.reach, area = std::max(first.area(), second.area());
    value = iou_of(first, second);
    error = reach < 1e9F && area > 1e-12F ? 0x1p-15F * reach * reach / area : INFINITY;
  }
};

struct BoxIouArgs {
  const double *a, *b;  // [N, 5] and [M, 5]
  View<2> out;          // [N, M], contiguous, float32 or float64
};

struct NmsArgs {
  View<2> shapes;              // [N, 5] boxes or [N, 2] centres, of any type
  View<1> scores;              // [N], of any type
  const std::int64_t* order;   // [N], best first
  const std::int64_t* labels;  // [N], or null
  double threshold;            // of the IoU, or of the centres' distance
  std::int64_t* kept;          // [N + 1]: the indices, then -1s, and last their number

  PERCEPT_HOST_DEVICE int count() const { return static_cast<int>(shapes.size[0]); }
  PERCEPT_HOST_DEVICE bool has_boxes() const { return shapes.size[1] == 5; }

  // Centres are circles, which suppress whatever they are near.
  template <class Read>
  PERCEPT_HOST_DEVICE Box<double> box(std::int64_t index, const Read& read) const {
    const auto at = [&](int column) { return element(shapes, read, index, column); };
    return has_boxes() ? box_from(at) : Box<double>{at(0), at(1), threshold / 2, 0, 0, 0, 0};
  }

  // A row that decode_centers has left over, which is never kept. Its label tells, or else its
  // zeros. Those of a centre do not: that may be a real one.
  template <class Read>
  PERCEPT_HOST_DEVICE bool is_spare(std::int64_t index, const Read& read) const {
    if (labels != nullptr && labels[index] < 0) return true;
    bool is_blank = has_boxes() && element(scores, read, index) == 0;
    for (int i = 0; is_blank && i < 5; ++i) is_blank = element(shapes, read, index, i) == 0;
    return is_blank;
  }

  // As comparing box_iou_bev's float32 result would.
  PERCEPT_HOST_DEVICE bool exceeds(double iou) const {
    return static_cast<float>(iou) > static_cast<float>(threshold);
  }
};

PERCEPT_DECLARE_STUB(box_iou_stub, BoxIouArgs);
PERCEPT_DECLARE_STUB(nms_stub, NmsArgs);

}  // namespace percept::dispatch
