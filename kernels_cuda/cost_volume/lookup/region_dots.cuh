// A tile's dot products on tensor cores, for spans that overlap.
//
// The tile is multiplied by its whole region, a pass of points at a time, and each pixel keeps the
// products that lie in its span.
#pragma once

#include <type_traits>

#include "kernels_cuda/cost_volume/lookup/chunk_stream.cuh"
#include "kernels_cuda/cost_volume/lookup/tile.cuh"
#include "kernels_cuda/tensor_core.cuh"

namespace percept::cuda {

// One chunk of a warp's 32 pixels by `units` units. Each count gets code without branches, in
// which the loads can run ahead of the products.
template <class T, class Stream, int Units = Stream::kUnitsPerWarp>
__device__ __forceinline__ void multiply_chunk(const char* stage, int first_pixel, int first_column,
                                               int units, Sums (&sums)[Stream::kUnitsPerWarp][2]) {
  if (units < Units) {
    if constexpr (Units > 1)
      multiply_chunk<T, Stream, Units - 1>(stage, first_pixel, first_column, units, sums);
    return;
  }
#pragma unroll
  for (int step = 0; step < Stream::kChunkVectors; step += 2) {
    const auto rows_from = [&](int first) {
      return [=](int row, int vector) {
        return stage + first * Stream::kRowBytes + Stream::offset(row, step + vector);
      };
    };
    const auto upper = load_fragment<T, Side::kLeft>(rows_from(first_pixel));
    const auto lower = load_fragment<T, Side::kLeft>(rows_from(first_pixel + 16));
#pragma unroll
    for (int unit = 0; unit < Units; ++unit) {
      const auto points = load_fragment<T, Side::kRight>(
          rows_from(kTilePixels + first_column + unit * Stream::kUnitPitch));
      sums[unit][0].add_product(upper, points);
      sums[unit][1].add_product(lower, points);
    }
  }
}

// Moves the sums that lie in their pixel's span there. A thread has four pixels, eight apart.
template <class Stream, bool Adds>
__device__ __forceinline__ void keep_spans(const LookupPlan& plan, const Tile& tile,
                                           const Region& region, const Spans<float>& spans,
                                           int first_pixel, int first_point, int units,
                                           const Sums (&sums)[Stream::kUnitsPerWarp][2]) {
  int2 origin[4];
  unsigned base[4];
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    const int pixel = first_pixel + Sums::row(0) + 8 * k;
    origin[k] = spans.placements.origin[pixel];
    base[k] = pixel * plan.span_pitch - tile.rank(origin[k]);
  }
#pragma unroll
  for (int unit = 0; unit < Stream::kUnitsPerWarp; ++unit) {
    if (unit >= units) break;
#pragma unroll
    for (int c = 0; c < 4; ++c) {
      const int2 point =
          region.point(first_point + unit * Stream::kUnitPitch + Sums::column(c / 2, c % 2));
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        const bool inside = tile.in_span(origin[k], point);
        const unsigned index = base[k] + tile.rank(point);
        const float dot = sums[unit][k / 2].values[c / 2][k % 2 * 2 + c % 2];
        if constexpr (Adds) {
          if (inside) spans.values[index] += dot;
        } else {
          store_shared_if(inside, spans.values, index, dot);
        }
      }
    }
  }
}

template <class T, class Stream>
__device__ __forceinline__ void region_dots(const LookupPlan& plan, const Tile& tile,
                                            const Region& region, const Spans<float>& spans) {
  constexpr int kPiece = kMostDepth<T> / kPerVector<T>;  // in vectors
  const int warp = warp_in_block();
  const int first_pixel = warp % 2 * 32, first_column = warp / 2 * 16;

  Stream stream(plan, tile, region, spans);
  for (int pass = 0; pass < region.points(); pass += Stream::kPassPoints) {
    const int first_point = pass + first_column;
    const int units = dispatch::ceil_div(region.points() - first_point, Stream::kUnitPitch);
    for (int piece = 0; piece < plan.vectors; piece += kPiece) {
      Sums sums[Stream::kUnitsPerWarp][2];
      for (int left = min(plan.vectors - piece, kPiece); left > 0; left -= Stream::kChunkVectors) {
        multiply_chunk<T, Stream>(stream.next(), first_pixel, first_column, units, sums);
      }
      if (std::is_same_v<T, float> && piece > 0) {
        keep_spans<Stream, true>(plan, tile, region, spans, first_pixel, first_point, units, sums);
      } else {
        keep_spans<Stream, false>(plan, tile, region, spans, first_pixel, first_point, units, sums);
      }
    }
  }
}

}  // namespace percept::cuda
