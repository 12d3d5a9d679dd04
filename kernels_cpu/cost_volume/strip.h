// The strips of the CPU lookup (pane.h): where their windows lie, and the order they are taken in.
#pragma once

#include <algorithm>
#include <cstdint>

#include "dispatch/arithmetic.h"
#include "dispatch/stubs/cost_volume/lookup.h"
#include "kernels_cpu/cost_volume/bundle.h"

namespace percept::cpu {

template <class Real>
struct Strip {
  std::int64_t batch;
  int y, x, height, width;

  // By slot, which is row * kStripWidth + column. Slots outside the image lie far away.
  int origin_y[kSlots], origin_x[kSlots];
  alignas(64) Real fy[kSlots], fx[kSlots];

  Strip(const dispatch::View<4>& f1, std::int64_t image, int top, int left)
      : batch(image),
        y(top),
        x(left),
        height(static_cast<int>(std::min<std::int64_t>(kStripHeight, f1.size[2] - top))),
        width(static_cast<int>(std::min<std::int64_t>(kStripWidth, f1.size[3] - left))) {}

  // Fills packed[slot][padded channel].
  void pack(const dispatch::View<4>& f1, Real* packed) const {
    const std::int64_t pitch = kStripWidth * padded_channels<Real>(f1);
    for (int row = 0; row < height; ++row) {
      pack_pixels(f1, batch, y + row, x, width, packed + row * pitch);
    }
  }

  // Calls body(corner, slot, at, count) for each tap of the pane and each vector of pixels:
  // `corner` indexes the values of the tap's first point, and `count` pixels from `slot` on are at
  // `at` in the volume, which is the result or its gradient.
  template <class Stored, class Body>
  PERCEPT_INLINE void for_each_tap(const dispatch::View<6>& volume, int level, const Pane& pane,
                                   const Body& body) const {
    const std::int64_t stride = kLanes<Real> * volume.stride[5];
    const int columns = width;
    for (int i = 0; i < pane.y.taps; ++i) {
      for (int j = 0; j < pane.x.taps; ++j) {
        const int corner = pane.corner(i, j);
        for (int row = 0; row < height; ++row) {
          Stored* at = volume.at<Stored>(batch, level, pane.y.first_tap + i, pane.x.first_tap + j,
                                         y + row, x);
          for (int column = 0; column < columns; column += kLanes<Real>, at += stride) {
            const int slot = row * kStripWidth + column;
            body(corner + slot, slot, at, columns - column);
          }
        }
      }
    }
  }

  void place(const dispatch::LookupInputs& in, int level) {
    for (int slot = 0; slot < kSlots; ++slot) {
      const int row = slot / kStripWidth, column = slot % kStripWidth;
      const auto p = row < height && column < width
                         ? in.window.place<Real>(in.position, level, batch, y + row, x + column)
                         : dispatch::Placement<Real>{dispatch::kFarAway, dispatch::kFarAway, 0, 0};
      origin_y[slot] = p.y;
      origin_x[slot] = p.x;
      fy[slot] = p.fy;
      fx[slot] = p.fx;
    }
  }

  // Calls body(bundle) until every lattice point within `rows` of the map has been covered.
  template <class Body>
  void for_each_bundle(const Pane& pane, const PixelMap<Real>& map, Range rows,
                       const Body& body) const {
    // Windows one point high only overlap along a row.
    const int across = pane.y.points == 1 ? 4 : 2;
    for (int row = 0; row < height; row += 4 / across) {
      for (int column = 0; column < width; column += across) {
        Member members[4];
        for (int i = 0; i < 4; ++i) {
          const int slot = (row + i / across) * kStripWidth + column + i % across;
          members[i] = {slot, origin_y[slot], origin_x[slot], pane.y.within(origin_y[slot], rows),
                        pane.x.within(origin_x[slot], {0, map.width})};
        }
        for_each_bundle_of(pane, map, members, body);
      }
    }
  }
};

// The levels of a lookup, packed.
template <class Real>
struct LevelMaps {
  PixelMap<Real> maps[dispatch::kMaxLevels];

  LevelMaps(const dispatch::LookupInputs& in, dispatch::Context& context) {
    for (int l = 0; l < in.level_count; ++l) maps[l] = PixelMap<Real>::from(in.levels[l], context);
  }
  const PixelMap<Real>& operator[](int level) const { return maps[level]; }
};

// Numbers the strips of f1 down each column of strips, so that consecutive ones share most of
// their points and those stay in the L2 cache.
class StripGrid {
 public:
  explicit StripGrid(const dispatch::View<4>& f1)
      : f1_(f1),
        rows_(dispatch::ceil_div(f1.size[2], kStripHeight)),
        columns_(dispatch::ceil_div(f1.size[3], kStripWidth)) {}

  std::int64_t per_image() const { return rows_ * columns_; }
  std::int64_t count() const { return f1_.size[0] * per_image(); }

  // Roughly the multiply-adds of one strip.
  static std::int64_t cost(const dispatch::LookupInputs& in) {
    return kSlots * (in.f1.size[1] + 8) * in.level_count * in.window.y.taps * in.window.x.taps;
  }

  template <class Real>
  Strip<Real> strip(std::int64_t index) const {
    return {f1_, index / per_image(), static_cast<int>(index % rows_) * kStripHeight,
            static_cast<int>(index / rows_ % columns_) * kStripWidth};
  }

 private:
  const dispatch::View<4>& f1_;
  std::int64_t rows_, columns_;
};

// Runs work(strip, maps, lattice, pixels) for every strip. The last two are scratch memory: a value
// for each point of the strip's lattice, and its pixels' padded channels.
template <class Real, class Work>
void run_strips(const dispatch::LookupInputs& in, dispatch::Context& context, const Work& work) {
  const LevelMaps<Real> maps(in, context);
  const StripGrid grid(in.f1);
  Tasks tasks(context, grid.count(), StripGrid::cost(in));
  const auto scratch = tasks.scratch<Real>(kLatticeValues + kSlots * padded_channels<Real>(in.f1));
  tasks.run([&](std::int64_t index, int worker) {
    Strip<Real> strip = grid.strip<Real>(index);
    work(strip, maps, scratch[worker], scratch[worker] + kLatticeValues);
  });
}

}  // namespace percept::cpu
