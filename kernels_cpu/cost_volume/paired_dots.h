// The lookup's dot products in bfloat16, without widening it.
//
// With AVX-512 BF16 they are those of lattice_dots.h, on pairs of channels. With AMX a *block*,
// which is a vector of pixels in each row of the strip, is multiplied by every point of the
// rectangle around its lattices, and each pixel's own products are gathered from those. A block
// whose windows lie too far apart for that goes by bundles.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels_cpu/bfloat16/pairs.h"
#include "kernels_cpu/bfloat16/tile_products.h"
#include "kernels_cpu/cost_volume/lattice_dots.h"

namespace percept::cpu {

// Has the interface of WidenedDots. A worker's memory holds the strip's pairs as [slot][pair], then
// those of each vector of slots as [pair][pixel], then one block's dot products.
class PairedDots {
 public:
  // It would have to copy a level that widening reads in place, and of which little may be wanted.
  static bool suits(const dispatch::LookupInputs& in) {
    return unit_for(in.f1.dtype) != BFloat16Unit::kNone &&
           std::none_of(in.levels, in.levels + in.level_count, [](const dispatch::View<4>& map) {
             return has_vector_pixels<float>(map) && !has_vector_pairs(map);
           });
  }

  PairedDots(const dispatch::LookupInputs& in, dispatch::Context& context)
      : f1_(in.f1),
        pairs_(padded_pairs(in.f1)),
        has_tiles_(bfloat16_unit() == BFloat16Unit::kTiles) {
    for (int l = 0; l < in.level_count; ++l) maps_[l] = paired(in.levels[l], context);
  }

  std::int64_t scratch() const { return 2 * kSlots * pairs_ + kStripHeight * kFound; }

  void pack(const StripArea& area, std::int64_t image, float* memory) const {
    for (int row = 0; row < area.height; ++row)
      pack_pairs(f1_, image, area.y + row, area.x, area.width, memory + row * kStripWidth * pairs_);
    if (!has_tiles_) return;
    for (int row = 0; row < area.height; ++row) {
      for (int column = 0; column < area.width; column += kTileSide) {
        const float* source = memory + (row * kStripWidth + column) * pairs_;
        float* target = memory + (kSlots + row * kStripWidth + column) * pairs_;
        for (std::int64_t pair = 0; pair < pairs_; pair += kTileSide) {
          Vec<float> block[kTileSide];
          unroll<kTileSide>([&](auto i) { block[i] = load(source + i * pairs_ + pair); });
          transpose(block);
          unroll<kTileSide>([&](auto i) { store(target + (pair + i) * kTileSide, block[i]); });
        }
      }
    }
  }

  void fill(const Strip<float>& strip, const Pane& pane, std::int64_t image, float* memory,
            float* dots) const {
    const PixelMap<float>& map = maps_[strip.level];
    const auto by_bundles = [&](Range columns) {
      strip.clear(pane, dots, columns);
      strip.for_each_bundle(pane, map, {0, map.height}, columns, [&](const auto& bundle) {
        bundle_dots<pair_mul_add>(bundle, memory, map.row(image, 0), pairs_, dots);
      });
    };
    if (has_tiles_) {
      TileProducts products(pairs_);
      const Blocks blocks{strip, pane, map, image, pairs_, products, memory + kSlots * pairs_,
                          dots};
      for (int column = 0; column < strip.width; column += kTileSide) {
        if (!blocks.fill(column)) by_bundles({column, std::min(column + kTileSide, strip.width)});
      }
    } else {
      by_bundles({0, strip.width});
    }
    strip.repeat_border(pane, map, dots);
  }

 private:
  static constexpr int kMostPoints = 1024;                // of a rectangle
  static constexpr int kFound = kMostPoints * kTileSide;  // its products with a vector of pixels

  struct Blocks {
    const Strip<float>& strip;
    const Pane& pane;
    const PixelMap<float>& map;
    std::int64_t image, pairs;
    TileProducts& products;
    float *pixels, *dots;

    // Says whether it did. Windows one point high only overlap along a row.
    bool fill(int column) const {
      if (strip.height == 2 && pane.y.points > 1) return fill_rows<2>(column);
      return fill_rows<1>(column) && (strip.height == 1 || fill_rows<1>(kStripWidth + column));
    }

    template <int Rows>
    bool fill_rows(int first) const {
      detail::Words tops[Rows], lefts[Rows];
      Range rows{map.height, 0}, columns{map.width, 0};
      int live = 0;
      for (int i = 0; i < Rows * kTileSide; ++i) {
        const int slot = first + i / kTileSide * kStripWidth + i % kTileSide;
        const int top = strip.moved(strip.origin_y[slot], pane.y, map.height);
        const int left = strip.moved(strip.origin_x[slot], pane.x, map.width);
        tops[i / kTileSide][i % kTileSide] = top, lefts[i / kTileSide][i % kTileSide] = left;
        const Range down = pane.y.extent(top, map.height), across = pane.x.extent(left, map.width);
        if (down.empty() || across.empty()) continue;
        rows = rows.joined(down), columns = columns.joined(across), ++live;
      }
      // Tiles are bound by loading the points, each of which costs two of a bundle's products.
      if (live == 0 || std::int64_t{rows.size()} * columns.size() >
                           std::min(kMostPoints, (live + 1) / 2 * pane.points()))
        return false;

      const float* vectors[] = {pixels + first * pairs, pixels + (first + kStripWidth) * pairs};
      float* found[] = {pixels + kSlots * pairs, pixels + kSlots * pairs + kFound};
      products.multiply<Rows>({map.row(image, rows.begin) + columns.begin * map.pixel_stride,
                               rows.size(), columns.size(), map.row_stride, map.pixel_stride},
                              vectors, found);
      for (int row = 0; row < Rows; ++row) {
        pick(found[row], tops[row] - rows.begin, lefts[row] - columns.begin, rows.size(),
             columns.size(), dots + first + row * kStripWidth);
      }
      return true;
    }

    // A point outside the rectangle is outside the map, and its index goes beyond the products.
    void pick(const float* found, detail::Words top, detail::Words left, unsigned rows,
              unsigned columns, float* values) const {
      detail::Words lane{}, across[kMaxAxisPoints];
      for (int i = 0; i < kTileSide; ++i) lane[i] = i;
      const detail::Words beyond = lane + kFound;
      const int count = pane.x.points;
      for (int j = 0; j < count; ++j) {
        const detail::Words x = left + pane.x.offset[j];
        across[j] = x < columns ? x * kTileSide + lane : beyond;
      }
      for (int i = 0; i < pane.y.points; ++i) {
        const detail::Words y = top + pane.y.offset[i];
        const detail::Words down = y < rows ? y * (columns * kTileSide) : beyond;
        for (int j = 0; j < count; ++j, values += kSlotPitch)
          store(values, gather(found, down + across[j], kFound));
      }
    }
  };

  const dispatch::View<4>& f1_;
  std::int64_t pairs_;
  bool has_tiles_;
  PixelMap<float> maps_[dispatch::kMaxLevels] = {};
};

}  // namespace percept::cpu
