// A bundle is four neighbouring pixels with the union of their lattices (pane.h), so that a point
// loaded once serves all four. Pixels whose windows lie apart make bundles of one.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels_cpu/cost_volume/pane.h"
#include "kernels_cpu/layout/pixels.h"

namespace percept::cpu {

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

  const Pane& pane;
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
        const int in_strip = i * pane.x.points * kSlotPitch + m.slot;
        const int in_union =
            (m.y + pane.y.offset[i] - rows.begin) * columns.size() + m.x - columns.begin;
        if (Pixels == 1 || pane.x.is_dense()) {
          int from =
              Pixels == 1 ? next : (in_union + pane.x.offset[m.columns.begin]) * Pixels + pixel;
          next += m.columns.size();
          for (int j = m.columns.begin; j < m.columns.end; ++j, from += Pixels) {
            link(in_strip + j * kSlotPitch, from);
          }
          continue;
        }
        for (int j = m.columns.begin; j < m.columns.end; ++j) {
          link(in_strip + j * kSlotPitch, (in_union + pane.x.offset[j]) * Pixels + pixel);
        }
      }
    }
  }
};

// Calls body(bundle) on the four together, or on each alone.
template <class Body>
void for_each_bundle_of(const Pane& pane, const PixelGrid& map, Member (&members)[4],
                        const Body& body) {
  Range rows{dispatch::kFarAway, 0}, columns{dispatch::kFarAway, 0};
  const auto widen = [](Range& range, int origin, const LatticeAxis& axis, Range indices) {
    range.begin = std::min(range.begin, origin + axis.offset[indices.begin]);
    range.end = std::max(range.end, origin + axis.offset[indices.end - 1] + 1);
  };
  int live_slot = -1;
  for (const Member& m : members) {
    if (m.empty()) continue;
    widen(rows, m.y, pane.y, m.rows);
    widen(columns, m.x, pane.x, m.columns);
    live_slot = m.slot;
  }
  if (live_slot < 0) return;

  std::int64_t points[kMaxBundlePoints + kBundleSlack];
  int count = 0;
  const auto add = [&](int y, int x) {
    points[count++] = y * map.row_stride + x * map.pixel_stride;
  };
  const auto pad = [&] { std::fill_n(points + count, kBundleSlack, points[count - 1]); };

  if (std::int64_t{rows.size()} * columns.size() <= kMostLatticesShared * pane.points()) {
    for (int y = rows.begin; y < rows.end; ++y) {
      for (int x = columns.begin; x < columns.end; ++x) add(y, x);
    }
    pad();
    // An empty member may lie outside f1. It borrows a slot that has features to read.
    for (Member& m : members) m.slot = m.empty() ? live_slot : m.slot;
    return body(Bundle<4>{pane, members, rows, columns, count, points});
  }
  for (const Member& m : members) {
    if (m.empty()) continue;
    count = 0;
    for (int i = m.rows.begin; i < m.rows.end; ++i) {
      for (int j = m.columns.begin; j < m.columns.end; ++j) {
        add(m.y + pane.y.offset[i], m.x + pane.x.offset[j]);
      }
    }
    pad();
    body(Bundle<1>{pane, &m, {}, {}, count, points});
  }
}

}  // namespace percept::cpu
