// The dot products of a tile's pixels with the points of their spans: the lookup's inner loop.
//
// Where the spans overlap, tensor cores multiply the tile by its whole region, a pass of points at
// a time, and each pixel keeps the products that lie in its span. Where they are scattered, each
// span is read on its own, at a cost that does not depend on the spread.
#pragma once

#include <cstdint>

#include "kernels_cuda/cost_volume/lookup/tile.cuh"
#include "kernels_cuda/storage.cuh"
#include "kernels_cuda/tensor_core.cuh"

namespace percept::cuda {

// Streams the rows of both operands, the tile's pixels and then a pass of points, through shared
// memory, a chunk of channels at a time. It runs ahead across passes, so the pipeline fills once.
template <int ChunkVectors>
class RowStream {
 public:
  // Warps stand two deep along the pixels. Along the points they take turns at units of 16, so
  // that a short last pass is shared evenly.
  static constexpr int kUnitPitch = kTileWarps / 2 * 16;
  static constexpr int kUnitsPerWarp = 3;
  static constexpr int kPassPoints = kUnitsPerWarp * kUnitPitch;
  static constexpr int kRows = kTilePixels + kPassPoints;
  static constexpr int kChunkVectors = ChunkVectors;
  static constexpr int kStages = 2;
  static constexpr int kRowBytes = kChunkVectors * kVectorBytes;
  static constexpr int kStageBytes = kRows * kRowBytes;
  static constexpr int kBytes = kStages * kStageBytes;

  __device__ __forceinline__ RowStream(const LookupPlan& plan, const Tile& tile,
                                       const Region& region, char* stages)
      : plan_(plan), tile_(tile), region_(region), stages_(stages) {
#pragma unroll
    for (int i = 0; i < kPixelRowsPerThread; ++i) {
      const int y = tile.row(own_row(i)), x = tile.column(own_row(i));
      sources_[i] = plan.f1.at(tile.batch, y, x);
      live_ |= unsigned{plan.f1.contains(y, x)} << i;
    }
#pragma unroll
    for (int i = 1; i < kStages; ++i) fetch();
  }

  // Waits for the next chunk and returns its stage.
  __device__ __forceinline__ const char* next() {
    await_copies<kStages - 2>();
    __syncthreads();
    fetch();  // into the stage that everyone has just finished with
    return stages_ + fetch_stage_ * kStageBytes;
  }

  // The swizzle puts the same vector of eight consecutive rows in eight different bank groups.
  __device__ __forceinline__ static int offset(int row, int vector) {
    const int swizzle = (row & 7) / (8 / kChunkVectors);
    return (row * kChunkVectors + (vector ^ swizzle)) * kVectorBytes;
  }

 private:
  static constexpr int kRowsAtOnce = kTileThreads / kChunkVectors;
  static constexpr int kRowsPerThread = kRows / kRowsAtOnce;
  static constexpr int kPixelRowsPerThread = kTilePixels / kRowsAtOnce;

  __device__ __forceinline__ static int own_row(int i) {
    return threadIdx.x / kChunkVectors + i * kRowsAtOnce;
  }

  // Rows with no source keep whatever they held: their products are never looked at.
  __device__ __forceinline__ void fetch() {
    if (first_point_ < region_.points()) {
      if (first_vector_ == 0) aim_at_points();
      const int column = threadIdx.x % kChunkVectors;
      const bool valid = first_vector_ + column < plan_.vectors;
      const int along = valid ? (first_vector_ + column) * kVectorBytes : 0;
      char* target = stages_ + fetch_stage_ * kStageBytes + offset(own_row(0), column);
#pragma unroll
      for (int i = 0; i < kRowsPerThread; ++i) {
        if ((live_ >> i & 1) == 0) continue;
        copy_async(target + i * kRowsAtOnce * kRowBytes, sources_[i] + along, valid);
      }
      first_vector_ += kChunkVectors;
      if (first_vector_ >= plan_.vectors) first_vector_ = 0, first_point_ += kPassPoints;
    }
    commit_copies();
    fetch_stage_ = fetch_stage_ + 1 == kStages ? 0 : fetch_stage_ + 1;
  }

  __device__ __forceinline__ void aim_at_points() {
    const PixelMap& map = plan_.levels[tile_.level];
    live_ &= (1U << kPixelRowsPerThread) - 1;
#pragma unroll
    for (int i = kPixelRowsPerThread; i < kRowsPerThread; ++i) {
      const int n = first_point_ + own_row(i) - kTilePixels;
      const int2 point = region_.point(n);
      sources_[i] = map.at(tile_.batch, point.y, point.x);
      live_ |= unsigned{n < region_.points()} << i;
    }
  }

  const LookupPlan& plan_;
  const Tile& tile_;
  const Region& region_;
  char* stages_;
  const char* sources_[kRowsPerThread];
  unsigned live_ = 0;  // a bit for each source that exists
  int first_point_ = 0, first_vector_ = 0, fetch_stage_ = 0;
};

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
        const bool inside = tile.spans(origin[k], point);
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
__device__ __forceinline__ void shared_dots(const LookupPlan& plan, const Tile& tile,
                                            const Region& region, const Spans<float>& spans) {
  constexpr int kPiece = kMostDepth<T> / kPerVector<T>;
  const int warp = warp_in_block();
  const int first_pixel = warp % 2 * 32, first_column = warp / 2 * 16;

  Stream stream(plan, tile, region, spans.end);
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

// Eight lanes read 128 bytes of a point at once, and keep several points in flight.
template <class T, class Real>
__device__ __forceinline__ void scattered_dots(const LookupPlan& plan, const Tile& tile,
                                               const int2* origins, Real* dots) {
  constexpr int kTeam = 8, kPoints = 10;
  const PixelMap& map = plan.levels[tile.level];
  const int member = threadIdx.x % kTeam;
  // A multiple of the teams in a block, so all lanes reach the shuffles together.
  const int jobs = kTilePixels * dispatch::ceil_div(tile.span_points(), kPoints);
  for (int job = threadIdx.x / kTeam; job < jobs; job += kTileThreads / kTeam) {
    const int pixel = job % kTilePixels, first = job / kTilePixels * kPoints;
    const int2 origin = origins[pixel];
    const char* points[kPoints];
    bool any = false;
    int down = first / tile.span_x, across = first % tile.span_x;
#pragma unroll
    for (int k = 0; k < kPoints; ++k) {
      const int y = origin.y + down, x = origin.x + across;
      points[k] = down < tile.span_y && map.contains(y, x) ? map.at(tile.batch, y, x) : nullptr;
      any |= points[k] != nullptr;
      if (++across == tile.span_x) across = 0, ++down;
    }

    Real sums[kPoints] = {};
    const char* own = plan.f1.at(tile.batch, tile.row(pixel), tile.column(pixel));
    for (int vector = member; any && vector < plan.vectors; vector += kTeam) {
      const Vector<T> a = load_vector<T>(own + vector * kVectorBytes);
      Vector<T> b[kPoints];
#pragma unroll
      for (int k = 0; k < kPoints; ++k) {
        b[k] = load_vector<T>(points[k] + vector * kVectorBytes, points[k] != nullptr);
      }
#pragma unroll
      for (int k = 0; k < kPoints; ++k) {
#pragma unroll
        for (int c = 0; c < kPerVector<T>; ++c) sums[k] += Real(a[c]) * Real(b[k][c]);
      }
    }
#pragma unroll
    for (int k = 0; k < kPoints; ++k) {
      sums[k] = sum_lanes<kTeam>(sums[k]);
      if (member == k % kTeam && points[k] != nullptr) {
        dots[pixel * plan.span_pitch + first + k] = sums[k];
      }
    }
  }
}

// Calls body(std::type_identity<Stream>, shared bytes) with the stream that suits the device.
// Chunks of whole cache lines are faster, unless halves of them make room for one more block.
template <class T, class Body>
void with_stream(const LookupPlan& plan, const dispatch::Context& context, const Body& body) {
  using Wide = RowStream<8>;
  using Narrow = RowStream<4>;
  const int spans = Spans<RealOf<T>>::shared_bytes(plan);
  if constexpr (kSuitsTensorCores<T>) {
    for (int blocks = 1; plan.tensor_cores && blocks <= kTileBlocksPerMultiprocessor; ++blocks) {
      const int room = device_traits(context).shared_bytes_for(blocks) - spans;
      if (Narrow::kBytes <= room && room < Wide::kBytes) {
        return body(std::type_identity<Narrow>{}, spans + Narrow::kBytes);
      }
    }
  }
  body(std::type_identity<Wide>{}, spans + (plan.tensor_cores ? Wide::kBytes : 0));
}

// Places the tile and fills the spans; points outside the level give 0. Ends with a barrier.
template <class T, class Stream, class Real>
__device__ __forceinline__ void span_dots(const LookupPlan& plan, const Tile& tile,
                                          const Spans<Real>& spans) {
  spans.clear();
  const Region region = tile.place(plan, spans.placements);
  if (region.width == 0 || plan.vectors == 0) return;
  if constexpr (kAmpere && kSuitsTensorCores<T>) {
    if (plan.tensor_cores && tile.shares(region)) {
      shared_dots<T, Stream>(plan, tile, region, spans);
      return __syncthreads();
    }
  }
  scattered_dots<T>(plan, tile, spans.placements.origin, spans.values);
  __syncthreads();
}

}  // namespace percept::cuda
