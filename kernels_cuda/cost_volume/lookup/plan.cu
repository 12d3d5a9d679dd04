// Chooses the tiles and panes of a lookup.
#include "kernels_cuda/cost_volume/lookup/plan.cuh"

#include "dispatch/arithmetic.h"
#include "kernels_cuda/choice.h"

namespace percept::cuda {

namespace {

using dispatch::ceil_div;

// Neighbours in a list of points look anywhere, and a patch alone leaves most of a tile empty.
Kernel choose_tiles(const PackedInputs& in, const dispatch::View<4>& f1) {
  const bool is_list = f1.size[2] == 1 || f1.size[3] == 1 || f1.size[2] * f1.size[3] < kTilePixels;
  const bool suits =
      in.window.anchor == dispatch::Anchor::kFlow && is_list && pixels_per_map(in) >= kTilePixels;
  const bool fits = std::max(pixel_count(in), in.edges.map.images) <= SortedTiles::kMostPixels;
  return choose(f1.dtype, f1.size,
                {{Kernel::kSortedTiles, fits, suits}, {Kernel::kRectangularTiles}});
}

}  // namespace

LookupPlan::LookupPlan(const dispatch::LookupInputs& in,
                       const dispatch::View<7>& result_or_gradient, dispatch::Context& context)
    : PackedInputs(in, result_or_gradient, context),
      pane_taps_y(window.y.taps),
      pane_taps_x(window.x.taps) {
  if (choose_tiles(*this, in.f1) == Kernel::kSortedTiles) sorted = SortedTiles(*this, context);

  // Cut the longer side into one more part until the span fits.
  const auto span_y = [&] { return std::int64_t{window.y.span(pane_taps_y)}; };
  const auto span_x = [&] { return std::int64_t{window.x.span(pane_taps_x)}; };
  for (int parts_y = 1, parts_x = 1; span_y() * span_x() > kMaxSpanPoints;) {
    if (span_y() > span_x()) {
      pane_taps_y = ceil_div(window.y.taps, ++parts_y);
    } else {
      pane_taps_x = ceil_div(window.x.taps, ++parts_x);
    }
  }
  panes_y = ceil_div(window.y.taps, pane_taps_y);
  panes_x = ceil_div(window.x.taps, pane_taps_x);
  span_pitch = static_cast<int>(span_y() * span_x()) | 1;

  // From square to flat, the shape with the smallest region under a constant offset, and no more
  // rows than it needs.
  const auto best_width_log2 = [&](int pixels_log2, int rows) {
    const auto region = [&](int width_log2) {
      return ((1 << (pixels_log2 - width_log2)) - 1 + span_y()) *
             ((1 << width_log2) - 1 + span_x());
    };
    int width_log2 = ceil_div(pixels_log2, 2);
    while (width_log2 < pixels_log2 && (region(width_log2 + 1) < region(width_log2) ||
                                        1 << (pixels_log2 - width_log2 - 1) >= rows)) {
      ++width_log2;
    }
    return width_log2;
  };
  tile_width_log2 = best_width_log2(kTilePixelsLog2, sorted.slots != nullptr ? 1 : f1.height);
  group_width_log2 = best_width_log2(kGroupPixelsLog2, kTilePixels >> tile_width_log2);
  tiles_y = ceil_div(f1.height, kTilePixels >> tile_width_log2);
  tiles_x = ceil_div(f1.width, 1 << tile_width_log2);
}

}  // namespace percept::cuda
