// Every dot product of a rectangle of points with one or two vectors of pixels, on AMX.
//
// Consecutive points are the rows of one factor, just as a channels-last map holds them. The pixels
// are the columns of the other. Two tiles of each feed four of sums.
#pragma once

#include <algorithm>
#include <cstdint>

#include "dispatch/arithmetic.h"
#include "kernels_cpu/bfloat16/instructions.h"

namespace percept::cpu {

// Pair k of point (i, j) is at first[i * row_pitch + j * pitch + k].
struct PointRectangle {
  const float* first;
  int rows, columns;
  std::int64_t row_pitch, pitch;
};

class TileProducts {
 public:
  explicit TileProducts(std::int64_t pairs) : pairs_(pairs) {}

  // From pixels[vector][pair][pixel] to dots[vector][point][pixel]. Reads no other points.
  template <int Vectors>
  void multiply(const PointRectangle& points, const float* const* pixels, float* const* dots) {
    if (points.columns != columns_) fit_tiles(points.columns);
    Run runs[2];
    int held = 0;
    for (std::int64_t i = 0; i < points.rows; ++i) {
      for (int next = 0; next < points.columns; next += length_) {
        const int j = std::min(next, points.columns - length_);  // the last run may overlap
        runs[held] = {points.first + i * points.row_pitch + j * points.pitch,
                      (i * points.columns + j) * kTileSide};
        if (held == 1) block<2, Vectors>(runs, points.pitch, pixels, dots);
        held ^= 1;
      }
    }
    if (held == 1) block<1, Vectors>(runs, points.pitch, pixels, dots);
  }

 private:
  static constexpr int kPoints = 4, kPixels = 6;  // the first tile of each; the sums come before

  struct Run {
    const float* points;
    std::int64_t in_dots;
  };

  template <int Runs, int Vectors>
  PERCEPT_INLINE void block(const Run* runs, std::int64_t pitch, const float* const* pixels,
                            float* const* dots) {
    unroll<Runs * Vectors>([&](auto i) { tiles_.clear<i>(); });
    for (std::int64_t pair = 0, pairs = pairs_; pair < pairs; pair += kTileSide) {
      unroll<Runs * Vectors>([&](auto i) __attribute__((always_inline)) {
        constexpr int kRun = i / Vectors, kVector = i % Vectors;
        if (kVector == 0) tiles_.load<kPoints + kRun>(runs[kRun].points + pair, pitch);
        if (kRun == 0)
          tiles_.load<kPixels + kVector>(pixels[kVector] + pair * kTileSide, kTileSide);
        tiles_.mul_add<i, kPoints + kRun, kPixels + kVector>();
      });
    }
    unroll<Runs * Vectors>([&](auto i) __attribute__((always_inline)) {
      tiles_.store<i>(dots[i % Vectors] + runs[i / Vectors].in_dots, kTileSide);
    });
  }

  // A tile takes time by its rows, so 18 points are 9 and 9, not 16 and 16.
  void fit_tiles(int columns) {
    const auto n = static_cast<std::uint8_t>(
        dispatch::ceil_div(columns, dispatch::ceil_div(columns, kTileSide)));
    if (n != length_) tiles_.configure({n, n, n, n, n, n, kTileSide, kTileSide});
    columns_ = columns, length_ = n;
  }

  Tiles tiles_;
  std::int64_t pairs_;
  int columns_ = 0, length_ = 0;  // of a row of points, and of the runs that it is cut into
};

}  // namespace percept::cpu
