// The geometry of the CPU lookup.
//
// A strip is two rows of 64 pixels of f1. A patch is a piece of the window small enough for fixed
// buffers, with the lattice of integer points that its taps are blended from. A bundle is four
// neighbouring pixels with the union of their lattices, so that a point loaded once serves all
// four; pixels whose windows lie apart make bundles of one.
#pragma once

#include <algorithm>
#include <cstdint>

#include "dispatch/arithmetic.h"
#include "dispatch/stubs/cost_volume/lookup.h"
#include "kernels_cpu/cost_volume/pixels.h"

namespace percept::cpu {

// Every channel of f1 and every tap of the result is on a page of its own, so narrower strips
// spend their time on TLB misses. Wider ones push their points out of the L2 cache.
inline constexpr int kStripWidth = 64;
inline constexpr int kStripHeight = 2;
inline constexpr int kSlots = kStripHeight * kStripWidth;

// Radius 8 is one patch.
inline constexpr int kMaxAxisPoints = 18;
inline constexpr int kMaxLatticePoints = kMaxAxisPoints * kMaxAxisPoints;

// A value for each lattice point and pixel of a strip is at [point * kSlotPitch + slot]. The
// padding spreads one pixel's values over all the sets of the L1 cache.
inline constexpr int kSlotPitch = kSlots + 16;
inline constexpr int kLatticeValues = kMaxLatticePoints * kSlotPitch;

struct Range {
  int begin, end;
  int size() const { return end - begin; }
  bool empty() const { return end <= begin; }
};

// One axis of a patch.
struct LatticeAxis {
  int first_tap, taps;
  bool blends;
  int step;  // tap t starts at point t * step; dilated taps do not share their two points
  int points;
  int offset[kMaxAxisPoints];  // of each point, from the window's first

  LatticeAxis(const dispatch::WindowAxis& axis, int first) : first_tap(first), blends(axis.blends) {
    step = axis.blends && axis.dilation > 1 ? 2 : 1;
    const int most = (kMaxAxisPoints - 1 - axis.blends) / step + 1;
    taps = std::min(axis.taps - first, most);
    points = (taps - 1) * step + 1 + axis.blends;
    for (int p = 0; p < points; ++p) offset[p] = (first + p / step) * axis.dilation + p % step;
  }

  bool is_dense() const { return offset[points - 1] - offset[0] == points - 1; }

  // The points that fall within `bounds` when the window starts at `origin`.
  Range within(int origin, Range bounds) const {
    Range inside{0, points};
    while (!inside.empty() && origin + offset[inside.begin] < bounds.begin) ++inside.begin;
    while (!inside.empty() && origin + offset[inside.end - 1] >= bounds.end) --inside.end;
    return inside;
  }
};

struct Patch {
  LatticeAxis y, x;
  int points() const { return y.points * x.points; }
  // From a tap's first point to the others; 0 along an axis that does not blend.
  int right() const { return x.blends ? kSlotPitch : 0; }
  int below() const { return y.blends ? x.points * kSlotPitch : 0; }
  // Where the values of tap (i, j)'s first point start.
  int corner(int i, int j) const { return (i * y.step * x.points + j * x.step) * kSlotPitch; }
};

template <class Body>
void for_each_patch(const dispatch::Window& window, const Body& body) {
  for (int i = 0; i < window.y.taps;) {
    const LatticeAxis y(window.y, i);
    for (int j = 0; j < window.x.taps;) {
      const LatticeAxis x(window.x, j);
      body(Patch{y, x});
      j += x.taps;
    }
    i += y.taps;
  }
}

// Sharing pays while the union is at most this many lattices: a lone pixel does one multiply-add
// per load from the L2 cache, which is about half as fast.
inline constexpr int kMostLatticesShared = 2;
inline constexpr int kMaxBundlePoints = kMostLatticesShared * kMaxLatticePoints;
// Register blocks may run this far past a bundle's last point.
inline constexpr int kBundleSlack = 8;

// A pixel's lattice, cut to the part of the image that counts.
struct Member {
  int slot;
  int y, x;
  Range rows, columns;  // lattice indices
  bool empty() const { return rows.empty() || columns.empty(); }
};

template <int Pixels>
struct Bundle {
  static constexpr int kPixels = Pixels;

  const Patch& patch;
  const Member* members;
  Range rows, columns;  // the union in the image; unused by a lone pixel
  int count;
  const std::int64_t* points;  // offsets into the image, the last repeated kBundleSlack times

  // Calls link(s, b) for each lattice point of each pixel, where s indexes the strip's values and
  // b the bundle's, which are [point][pixel].
  template <class Link>
  void for_each_link(const Link& link) const {
    int next = 0;
    for (int pixel = 0; pixel < Pixels; ++pixel) {
      const Member m = members[pixel];
      if (m.empty()) continue;
      for (int i = m.rows.begin; i < m.rows.end; ++i) {
        const int in_strip = i * patch.x.points * kSlotPitch + m.slot;
        const int in_union =
            (m.y + patch.y.offset[i] - rows.begin) * columns.size() + m.x - columns.begin;
        if (Pixels == 1 || patch.x.is_dense()) {
          int from =
              Pixels == 1 ? next : (in_union + patch.x.offset[m.columns.begin]) * Pixels + pixel;
          next += m.columns.size();
          for (int j = m.columns.begin; j < m.columns.end; ++j, from += Pixels) {
            link(in_strip + j * kSlotPitch, from);
          }
          continue;
        }
        for (int j = m.columns.begin; j < m.columns.end; ++j) {
          link(in_strip + j * kSlotPitch, (in_union + patch.x.offset[j]) * Pixels + pixel);
        }
      }
    }
  }
};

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

  // Calls body(corner, slot, at, count) for each tap of the patch and each vector of pixels:
  // `corner` indexes the values of the tap's first point, and `count` pixels from `slot` on are at
  // `at` in the volume, which is the result or its gradient.
  template <class Stored, class Body>
  PERCEPT_INLINE void for_each_tap(const dispatch::View<6>& volume, int level, const Patch& patch,
                                   const Body& body) const {
    const std::int64_t stride = kLanes<Real> * volume.stride[5];
    const int columns = width;
    for (int i = 0; i < patch.y.taps; ++i) {
      for (int j = 0; j < patch.x.taps; ++j) {
        const int corner = patch.corner(i, j);
        for (int row = 0; row < height; ++row) {
          Stored* at = volume.at<Stored>(batch, level, patch.y.first_tap + i, patch.x.first_tap + j,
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
  void for_each_bundle(const Patch& patch, const PixelMap<Real>& map, Range rows,
                       const Body& body) const {
    // Windows one point high only overlap along a row.
    const int across = patch.y.points == 1 ? 4 : 2;
    for (int row = 0; row < height; row += 4 / across) {
      for (int column = 0; column < width; column += across) {
        Member members[4];
        for (int i = 0; i < 4; ++i) {
          const int slot = (row + i / across) * kStripWidth + column + i % across;
          members[i] = {slot, origin_y[slot], origin_x[slot], patch.y.within(origin_y[slot], rows),
                        patch.x.within(origin_x[slot], {0, map.width})};
        }
        visit_neighbours(patch, map, members, body);
      }
    }
  }

 private:
  template <class Body>
  static void visit_neighbours(const Patch& patch, const PixelMap<Real>& map, Member (&members)[4],
                               const Body& body) {
    Range rows{dispatch::kFarAway, 0}, columns{dispatch::kFarAway, 0};
    const auto widen = [](Range& range, int origin, const LatticeAxis& axis, Range indices) {
      range.begin = std::min(range.begin, origin + axis.offset[indices.begin]);
      range.end = std::max(range.end, origin + axis.offset[indices.end - 1] + 1);
    };
    int live_slot = -1;
    for (const Member& m : members) {
      if (m.empty()) continue;
      widen(rows, m.y, patch.y, m.rows);
      widen(columns, m.x, patch.x, m.columns);
      live_slot = m.slot;
    }
    if (live_slot < 0) return;

    std::int64_t points[kMaxBundlePoints + kBundleSlack];
    int count = 0;
    const auto add = [&](int y, int x) {
      points[count++] = y * map.row_stride + x * map.pixel_stride;
    };
    const auto pad = [&] { std::fill_n(points + count, kBundleSlack, points[count - 1]); };

    if (std::int64_t{rows.size()} * columns.size() <= kMostLatticesShared * patch.points()) {
      for (int y = rows.begin; y < rows.end; ++y) {
        for (int x = columns.begin; x < columns.end; ++x) add(y, x);
      }
      pad();
      // An empty member may lie outside f1. It borrows a slot that has features to read.
      for (Member& m : members) m.slot = m.empty() ? live_slot : m.slot;
      return body(Bundle<4>{patch, members, rows, columns, count, points});
    }
    for (const Member& m : members) {
      if (m.empty()) continue;
      count = 0;
      for (int i = m.rows.begin; i < m.rows.end; ++i) {
        for (int j = m.columns.begin; j < m.columns.end; ++j) {
          add(m.y + patch.y.offset[i], m.x + patch.x.offset[j]);
        }
      }
      pad();
      body(Bundle<1>{patch, &m, {}, {}, count, points});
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
