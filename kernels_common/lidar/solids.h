// Boxes with heights: their overlaps, and the points in them. each_item runs these.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels_common/lidar/boxes.h"

namespace percept::dispatch {

struct Solid {
  Box<double> base;
  double bottom, top;
  Box<float> rough_base = {};  // rules most pairs out without double

  PERCEPT_HOST_DEVICE double volume() const { return base.area() * (top - bottom); }
};

// An item is a row of (x, y, z, length, width, height, yaw), where z is the centre's.
struct SolidsArgs {
  static constexpr int kCost = 64;

  View<3> boxes;
  Solid* solids;

  PERCEPT_HOST_DEVICE std::int64_t count() const { return boxes.size[0] * boxes.size[1]; }

  template <class Read>
  PERCEPT_HOST_DEVICE void operator()(std::int64_t index, const Read& read) const {
    const auto at = [&](int column) {
      return element(boxes, read, index / boxes.size[1], index % boxes.size[1], column);
    };
    Solid solid{box_from([&](int i) {
                  return at(i < 2 ? i : i < 4 ? i + 1 : 6);
                }),
                at(2) - at(5) / 2, at(2) + at(5) / 2};
    if (!(solid.top > solid.bottom && std::isfinite(solid.top - solid.bottom))) solid.base.x = NAN;
    solid.rough_base = rough(solid.base);
    solids[index] = solid;
  }
};

// An item is a pair.
struct SolidIouArgs {
  static constexpr int kCost = 8;

  const Solid *a, *b;
  std::int64_t pairs, columns;  // no columns if the boxes are aligned
  double* out;

  PERCEPT_HOST_DEVICE std::int64_t count() const { return pairs; }

  template <class Read>
  PERCEPT_HOST_DEVICE void operator()(std::int64_t index, const Read&) const {
    const Solid &first = a[columns > 0 ? index / columns : index],
                &second = b[columns > 0 ? index % columns : index];
    out[index] = 0;
    if (!first.rough_base.is_near(second.rough_base) || !first.base.is_near(second.base)) return;
    const double height = std::min(first.top, second.top) - std::max(first.bottom, second.bottom);
    if (height <= 0) return;
    const double from_above = iou_of(first.base, second.base);
    const double common =
        height * (first.base.area() + second.base.area()) * from_above / (1 + from_above);
    const double both = first.volume() + second.volume();
    if (common > 0) out[index] = std::min(common / (both - common), 1.0);
  }
};

// An item is a point.
struct PointsInBoxesArgs {
  static constexpr int kCost = 256;

  View<3> points;
  const Solid* solids;  // [B, boxes]
  int boxes;
  std::int32_t* out;

  PERCEPT_HOST_DEVICE std::int64_t count() const { return points.size[0] * points.size[1]; }

  template <class Read>
  PERCEPT_HOST_DEVICE void operator()(std::int64_t index, const Read& read) const {
    const std::int64_t item = index / points.size[1], point = index - item * points.size[1];
    const double x = element(points, read, item, point, 0),
                 y = element(points, read, item, point, 1),
                 z = element(points, read, item, point, 2);
#ifdef __CUDA_ARCH__  // a CPU is as fast in double
    const Box<float> spot = rough({x, y, 0, 0, 0, 0, 0});
#endif
    const auto holds = [&](const Solid& solid) {
#ifdef __CUDA_ARCH__
      if (!spot.is_near(solid.rough_base)) return false;
#endif
      const Box<double>& box = solid.base;
      const double dx = x - box.x, dy = y - box.y;
      return dx * dx + dy * dy <= box.reach * box.reach && z >= solid.bottom && z <= solid.top &&
             std::fabs(dx * box.cos + dy * box.sin) < box.half_length &&
             std::fabs(dy * box.cos - dx * box.sin) < box.half_width;
    };
    int found = 0;
    while (found < boxes && !holds(solids[item * boxes + found])) ++found;
    out[index] = found < boxes ? found : -1;
  }
};

PERCEPT_DECLARE_STUB(solids_stub, SolidsArgs);
PERCEPT_DECLARE_STUB(solid_iou_stub, SolidIouArgs);
PERCEPT_DECLARE_STUB(points_in_boxes_stub, PointsInBoxesArgs);

}  // namespace percept::dispatch
