// The planar lookup on the CPU, for the calls that kernels_common/cost_volume/planar.h names.
//
// Vectors run across a *train* of consecutive pixels of f1. One channel at a time, the features at
// their windows' integer points are picked from the map into [point][pixel], in a pass of its own
// so that no vector waits for the stores of its lanes.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels_common/cost_volume/planar.h"
#include "kernels_cpu/storage.h"
#include "kernels_cpu/tasks.h"

namespace percept::cpu {

inline constexpr int kMostTrainPixels = 128;
// Four values for each point of a train stay in the L1 cache.
inline constexpr int kMostTrainPoints = 16 * dispatch::kMostPlanarSpan * dispatch::kMostPlanarSpan;

struct TrainPlace {
  int y, x, count;
};

// Numbers the trains of an image. They run on from row to row if every view does.
class Trains {
 public:
  template <class... Views>
  explicit Trains(const dispatch::LookupInputs& in, const Views&... others)
      : width_(in.f1.size[3]),
        points_((in.window.y.taps + 1) * (in.window.x.taps + 1)),
        most_(std::min(kMostTrainPixels, kMostTrainPoints / points_ / 16 * 16)) {
    const bool joins = runs_on(in.f1) && runs_on(in.position) && (runs_on(others) && ...);
    line_ = joins ? in.f1.size[2] * width_ : width_;
    per_line_ = dispatch::ceil_div(line_, most_);
    count_ = joins ? per_line_ : per_line_ * in.f1.size[2];
  }

  std::int64_t count() const { return count_; }

  // Of one train of one edge, for each channel.
  std::int64_t cost(const dispatch::LookupInputs& in) const {
    return 4 * std::min<std::int64_t>(most_, line_) * points_ * in.position.size[1] *
           in.level_count;
  }

  TrainPlace operator[](std::int64_t index) const {
    const std::int64_t along = index % per_line_ * most_, first = index / per_line_ * line_ + along;
    return {static_cast<int>(first / width_), static_cast<int>(first % width_),
            static_cast<int>(std::min<std::int64_t>(most_, line_ - along))};
  }

 private:
  template <int Rank>
  static bool runs_on(const dispatch::View<Rank>& view) {
    return !view || view.stride[Rank - 2] == view.size[Rank - 1] * view.stride[Rank - 1];
  }

  std::int64_t width_;
  int points_, most_;
  std::int64_t line_, per_line_, count_;
};

// A train's windows around one centre of one edge, in one level. Lanes past its end lie nowhere.
template <class Real>
class Train : public TrainPlace {
 public:
  using V = Vec<Real>;
  static constexpr int kWidth = kLanes<Real>;

  const int pitch, rows, columns;  // of [row][column][pixel]
  alignas(kCacheLine) Real fy[kMostTrainPixels], fx[kMostTrainPixels];

  [[gnu::noinline]] Train(const dispatch::LookupInputs& in, TrainPlace place, std::int64_t edge,
                          int centre, int level)
      : TrainPlace(place),
        pitch(static_cast<int>(dispatch::round_up(count, kWidth))),
        rows(in.window.y.taps + 1),
        columns(in.window.x.taps + 1) {
    int top[kMostTrainPixels], left[kMostTrainPixels];
    const int placed = in.edges[edge].is_void() ? 0 : count;
    if (placed > 0 && !place_near(in, edge, centre, level, top, left)) {
      for_each_pixel(in, [&](int p, int row, int column) {
        const auto at =
            in.window.place<Real>(in.position, in.strides[level], edge, centre, row, column);
        top[p] = at.y, left[p] = at.x, fy[p] = at.fy, fx[p] = at.fx;
      });
    }
    for (int p = placed; p < pitch; ++p) top[p] = left[p] = dispatch::kFarAway, fy[p] = fx[p] = 0;
    down_.lay_out(top, rows, pitch, in.levels[level].size[2], in.window.border);
    across_.lay_out(left, columns, pitch, in.levels[level].size[3], in.window.border);
  }

  // Where the points lie in a plane of `map`. Those outside it take the nearest one's place.
  [[gnu::noinline]] void locate(const dispatch::View<4>& map, int* __restrict offsets) const {
    const int row_stride = static_cast<int>(map.stride[2]),
              stride = static_cast<int>(map.stride[3]);
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < columns; ++j, offsets += pitch) {
        for (int p = 0; p < pitch; ++p)
          offsets[p] = down_.nearest[i][p] * row_stride + across_.nearest[j][p] * stride;
      }
    }
  }

  // Calls body(at) for each point of every Step-th pixel.
  template <int Step = 1, class Body>
  PERCEPT_INLINE void for_each_point(const Body& body) const {
    const std::int64_t end = rows * columns * pitch, step = pitch, pixels = count;
    const std::int64_t whole = (pixels + Step - 1) / kWidth * kWidth;
    for (std::int64_t first = 0; whole > 0 && first < end; first += step) {
      for (std::int64_t at = first; at < first + whole; at += kWidth)
        unroll<kWidth / Step>([&](auto i) { body(at + i * Step); });
    }
    for (std::int64_t p = whole; p < pixels; p += Step) {
      for (std::int64_t at = p; at < end; at += step) body(at);
    }
  }

  // Calls body(at, inside) for each point of the vector of pixels from `p` on. inside(v) is v
  // where that point is in the map, and 0 elsewhere.
  template <class Body>
  PERCEPT_INLINE void for_each_vector(int p, const Body& body) const {
    for (int i = 0, at = p; i < rows; ++i) {
      for (int j = 0; j < columns; ++j, at += pitch) {
        body(at, [&](V v) {
          const V both = load(down_.is_inside[i] + p) * load(across_.is_inside[j] + p);
          return xsimd::select(both > V(0), v, V(0));
        });
      }
    }
  }

  // Calls body(corner, tap) for each tap of that vector: its first point, and its place in
  // `volume`.
  template <class Stored, class Body>
  PERCEPT_INLINE void for_each_tap(const dispatch::View<7>& volume, std::int64_t edge,
                                   std::int64_t centre, int level, int p, const Body& body) const {
    Stored* first = volume.at<Stored>(edge, level, centre, 0, 0, y, x) + p * volume.stride[6];
    for (int i = 0; i + 1 < rows; ++i) {
      for (int j = 0; j + 1 < columns; ++j)
        body((i * columns + j) * pitch + p, first + i * volume.stride[3] + j * volume.stride[4]);
    }
  }

  // Channel c of the vector of pixels from `p` on.
  template <class Stored>
  PERCEPT_INLINE V features(const dispatch::View<4>& f1, std::int64_t image, std::int64_t c,
                            int p) const {
    return load(f1.at<const Stored>(image, c, y, x) + p * f1.stride[3], count - p, f1.stride[3]);
  }

  // In words of 64 bits, which on Zen 5 takes half the time of a gather instruction.
  template <class Stored>
  [[gnu::noinline]] void pick(const Stored* plane, const int* offsets, Stored* picked) const {
    constexpr int kPerWord = 8 / sizeof(Stored);
    for_each_point<kPerWord>([=](std::int64_t at) {
      std::uint64_t word = 0;
      unroll<kPerWord>([&](auto i) {
        std::uint64_t bits = 0;
        __builtin_memcpy(&bits, plane + offsets[at + i], sizeof(Stored));
        word |= bits << 8 * sizeof(Stored) * i;
      });
      asm("" : "+r"(word));  // or compilers would assemble vectors lane by lane
      __builtin_memcpy(picked + at, &word, sizeof word);
    });
  }

 private:
  struct Axis {
    alignas(kCacheLine) int nearest[dispatch::kMostPlanarSpan][kMostTrainPixels];
    alignas(kCacheLine) Real is_inside[dispatch::kMostPlanarSpan][kMostTrainPixels];

    void lay_out(const int* __restrict first, int points, int pixels, std::int64_t size,
                 bool border) {
      const int last = static_cast<int>(size) - 1, beyond = border ? dispatch::kFarAway : INT_MIN;
      for (int i = 0; i < points; ++i) {
        for (int p = 0; p < pixels; ++p) {
          const int point = first[p] + i, within = std::min(std::max(point, 0), last);
          nearest[i][p] = within;
          is_inside[i][p] = static_cast<Real>(int{point == within} | int{first[p] < beyond});
        }
      }
    }
  };

  template <class Body>
  PERCEPT_INLINE void for_each_pixel(const dispatch::LookupInputs& in, const Body& body) const {
    const int width = static_cast<int>(in.f1.size[3]), pixels = count;
    for (int p = 0, row = y, column = x; p < pixels; ++row, column = 0) {
      const int run = std::min(pixels - p, width - column);
      for (int i = 0; i < run; ++i) body(p + i, row, column + i);
      p += run;
    }
  }

  // Window::place in vectors, for float32 positions that are all near. Says whether they were.
  bool place_near(const dispatch::LookupInputs& in, std::int64_t edge, int centre, int level,
                  int* top, int* left) {
    if constexpr (std::is_same_v<Real, float>) {
      const float reciprocal = in.strides[level].reciprocal;
      if (in.position.dtype != dispatch::DType::kFloat32 || reciprocal == 0) return false;
      for (const int axis : {0, 1}) {
        const float* position = in.position.at<const float>(edge, centre, axis, y, x);
        const std::int64_t stride = in.position.stride[4];
        const int radius = (axis == 0 ? columns : rows) / 2 - 1;
        int* first = axis == 0 ? left : top;
        for (int p = 0; p < count; p += kWidth) {
          const V at = load(position + p * stride, count - p, stride) * reciprocal;
          if (!xsimd::all(xsimd::abs(at) < V(0.5F * dispatch::kFarAway))) return false;
          const V whole = xsimd::floor(at);
          store((axis == 0 ? fx : fy) + p, at - whole);
          float wholes[kWidth];
          store(wholes, whole);
          for (int i = 0; i < kWidth; ++i) first[p + i] = static_cast<int>(wholes[i]) - radius;
        }
      }
      if (in.window.anchor == dispatch::Anchor::kOffset)
        for_each_pixel(in, [&](int p, int row, int column) { top[p] += row, left[p] += column; });
      return true;
    }
    return false;
  }

  Axis down_, across_;
};

struct ChannelRange {
  std::int64_t begin, end;
};

// A worker's memory.
template <class Real>
struct TrainPoints {
  alignas(kCacheLine) int offsets[kMostTrainPoints], offsets_in_gradient[kMostTrainPoints];
  alignas(kCacheLine) Real values[kMostTrainPoints];  // dot products, or their gradients
  alignas(kCacheLine) Real picked[kMostTrainPoints];  // in the stored type
};

}  // namespace percept::cpu
