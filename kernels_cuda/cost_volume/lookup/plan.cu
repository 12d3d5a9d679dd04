// Chooses the tiles and panes of a lookup.
#include "kernels_cuda/cost_volume/lookup/plan.cuh"

#include "dispatch/arithmetic.h"
#include "kernels_cuda/cost_volume/lookup/choose.cuh"

namespace percept::cuda {

using dispatch::ceil_div;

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

  // Of 8 x 8 to 1 x 64, the tile with the smallest region under a constant offset, and no
  // more rows than it needs.
  const auto region = [&](int width_log2) {
    return ((kTilePixels >> width_log2) - 1 + span_y()) * ((1 << width_log2) - 1 + span_x());
  };
  tile_width_log2 = kTilePixelsLog2 / 2;
  while (tile_width_log2 < kTilePixelsLog2 &&
         (region(tile_width_log2 + 1) < region(tile_width_log2) ||
          kTilePixels >> (tile_width_log2 + 1) >= f1.height)) {
    ++tile_width_log2;
  }
  tiles_y = ceil_div(f1.height, kTilePixels >> tile_width_log2);
  tiles_x = ceil_div(f1.width, 1 << tile_width_log2);
}

}  // namespace percept::cuda
