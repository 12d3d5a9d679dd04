// Half a tile's share of the features' gradients, on tensor cores.
//
// Laid over the points that the pixels need, the weights (spread.cuh) are a matrix W[pixel][point]
// in shared memory, and the gradients are W * points and W^T * pixels. A warp takes one of these
// for a slab of channels. No other warp wants its features, so they go straight from global memory
// to its registers, and no barrier follows the one that completes W.
#pragma once

#include "kernels_cuda/cost_volume/lookup/merged_centres.cuh"
#include "kernels_cuda/cost_volume/lookup/spread.cuh"
#include "kernels_cuda/sums/accumulator.cuh"
#include "kernels_cuda/tensor_core.cuh"

namespace percept::cuda {

// The channels that a warp takes: their sums for all pixels are 64 registers of each lane.
inline constexpr int kSlab = 32;

// Where a pixel or a point is.
struct Site {
  const char* features;
  std::int64_t sums;
};

// One step of depth by 16 * Units channels, as B operands. A product's columns may come in
// any order: in this one, a lane loads neighbouring channels, and ends with the sums of neighbours.
template <class T, int Units>
class Features {
 public:
  static constexpr int kChannels = 16 * Units;

  // The first that this lane loads. Channels do not mix, so one past the last may be any other.
  __device__ __forceinline__ static int lane_channel(int first, int channels) {
    const int column = fragment_row();
    const int channel = first + (Units == 1 ? 2 * column : column / 2 * 4 + column % 2 * 16);
    return channel < channels ? channel : first;
  }

  __device__ __forceinline__ Features(const Site* sites, int channel) {
#pragma unroll
    for (int i = 0; i < 2 * kPerWord<T>; ++i) {
      const int depth = fragment_depth<T>(i / kPerWord<T>, i % kPerWord<T>);
      rows_[i] = load_vector<T, 2 * Units>(as_global(sites[depth].features) + channel * sizeof(T));
    }
  }

  __device__ __forceinline__ Fragment<T, Operand::kB> fragment(int unit) const {
    return make_fragment<T, Operand::kB>([&](auto quarter, int k) {
      return rows_[quarter.vector * kPerWord<T> + k][2 * unit + quarter.row / 8];
    });
  }

  // Of a product with these channels: the lane's four of each sixteen, in its upper or lower row.
  __device__ __forceinline__ static void take_run(const FragmentC (&sums)[Units], int half,
                                                  int sixteen, float (&run)[4]) {
#pragma unroll
    for (int k = 0; k < 4; ++k)
      run[k] =
          sums[k / 2 % Units].values[k % 2][FragmentC::index(half, Units == 1 ? k / 2 : sixteen)];
  }

  // Adds such a product to 16 sites.
  __device__ __forceinline__ static void add(const FragmentC (&sums)[Units],
                                             const Adder<float>& adder, const Site* sites,
                                             int first_channel) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const std::int64_t site = sites[8 * half + fragment_row()].sums;
#pragma unroll
      for (int sixteen = 0; sixteen < Units; ++sixteen) {
        float run[4];
        take_run(sums, half, sixteen, run);
        adder.add_sixteen(site, first_channel + 16 * sixteen, run);
      }
    }
  }

 private:
  Vector<T, 2 * Units> rows_[2 * kPerWord<T>];
};

// Of all pixels, for one slab.
using PixelSums = FragmentC[kHalfTile / 16][kSlab / 16];

// W for some points of one look. Those are the region's; or with Keeps, if that has more than all
// spans together, one span's after the other.
// Keeps is whether the pixels' sums stay in registers all the while.
template <class T, bool Keeps>
class Weights {
 public:
  using Spans = cuda::Spans<float, kHalfTile>;

  // With the points' sites.
  static constexpr int shared_bytes(int points) {
    return points * sizeof(Site) + kHalfTile * transposed_pitch(points) * sizeof(T);
  }

  __device__ __forceinline__ static bool is_apart(const Spans& spans) {
    return Keeps && !spans.placements.region.has_at_most(kHalfTile * spans.span_points());
  }
  __device__ __forceinline__ static int all_points(const Spans& spans) {
    return is_apart(spans) ? kHalfTile * spans.span_points() : spans.placements.region.points();
  }

  // All zeros. `room` is for `most` points. Ends with a barrier, but has none at its start.
  __device__ __forceinline__ Weights(const Spans& spans, const Accumulator& level, int first,
                                     int count, int most, Site* room)
      : region_(spans.placements.region),
        first_(first),
        count_(count),
        pitch_(dispatch::round_up(count_, 16) + 8),
        points_(room),
        weights_(reinterpret_cast<T*>(room + most)) {
    const bool apart = is_apart(spans);
#pragma unroll 1
    for (int i = threadIdx.x; i < pitch_ - 8; i += kTileThreads) {  // those past the last weigh 0
      const int n = first + min(i, count_ - 1);
      const int2 point = apart ? point_of_a_span(spans, n) : region_.point(n);
      points_[i] = {spans.map().at(spans.slots.map, point.y, point.x),
                    level.pixel(spans.slots.map, point.y, point.x)};
    }
    clear_shared(weights_, kHalfTile * pitch_ * sizeof(T), kTileThreads);
    __syncthreads();
  }

  // To the weights of the tile's own centre, which the spans hold if `staged`. Ends with a barrier.
  __device__ __forceinline__ void set(const Spans& spans, bool staged) const {
    const auto at = own_span(spans);
    const SpanInRow span = in_row(spans, at);
    const auto store = [&](bool counts, int i, int j, float weight) {
      store_shared_if(span.has(counts, i, j), span.row, span.point(i, j), T(weight));
    };
    if (staged) {
      const float* values = spans.of(threadIdx.x % kHalfTile);
      for (int i = threadIdx.x / kHalfTile; i < spans.span_y; i += spans.kThreadsPerPixel) {
        for (int j = 0; j < spans.span_x; ++j) store(true, i, j, values[i * spans.span_x + j]);
      }
    } else {
      spread<T, Keeps ? 5 : 10>(spans, 0, at, store);
    }
    __syncthreads();
  }

  // Adds those of some centres, and returns whether the sums fit their type. Ends with a barrier.
  __device__ __forceinline__ bool add(const Spans& spans, const MergedCentres& centres, int begin,
                                      int end) const {
    constexpr float kLargestHalf = 65504;
    float largest = 0;
#pragma unroll 1
    for (int centre = begin; centre < end; ++centre) {
      if (centre > begin) __syncthreads();  // a point's weight passes to another thread
      auto at = centres.spans[centre][threadIdx.x % kHalfTile];
      const SpanInRow span = in_row(spans, at);
      if (!span.reaches(spans.span_y)) at = dispatch::Placement<float>::nowhere();
      const auto store = [&](bool counts, int i, int j, float sum) {
        counts &= span.has(true, i, j);
        if (counts) largest = fmaxf(largest, fabsf(sum));
        store_shared_if(counts, span.row, span.point(i, j), T(sum));
      };
      spread<T>(spans, centre, at, store, [&](int i, int j) {  // any, where it does not count
        return float(span.row[min(span.point(i, j), static_cast<unsigned>(count_))]);
      });
    }
    return __syncthreads_or(std::is_same_v<T, __half> && largest > kLargestHalf) == 0;
  }

  // The sums of all pixels stay in registers while the points go by.
  __device__ __forceinline__ void sum_for_pixels(PixelSums& sums, int first_channel,
                                                 int channels) const {
    using Points = Features<T, kSlab / 16>;
    const int channel = Points::lane_channel(first_channel, channels);
    const auto fetch = [&](int point) {
      return Points(points_ + (point < count_ ? point : 0), channel);
    };
    Points next = fetch(0), after_next = fetch(kStepDepth<T>);
#pragma unroll 2
    for (int point = 0; point < count_; point += kStepDepth<T>) {
      const Fragment<T, Operand::kB> features[] = {next.fragment(0), next.fragment(1)};
      next = after_next;
      after_next = fetch(point + 2 * kStepDepth<T>);
#pragma unroll
      for (int i = 0; i < kHalfTile / 16; ++i) {
        const auto weights = load_fragment<Operand::kA>(weights_ + 16 * i * pitch_ + point, pitch_);
        sums[i][0].add_product(weights, features[0]);
        sums[i][1].add_product(weights, features[1]);
      }
    }
  }

  // The features of all pixels stay in registers, a slab's or half of that at a time. Of the units
  // of points, it takes every `parts`-th.
  __device__ __forceinline__ void sum_for_points(const Adder<float>& adder, const Site* pixels,
                                                 int slab, int channels, int part,
                                                 int parts) const {
    constexpr int kUnits = Keeps ? 1 : 4 / sizeof(T), kSteps = kHalfTile / kStepDepth<T>;
    using Pixels = Features<T, kUnits>;
#pragma unroll 1
    for (int first = slab; first < min(slab + kSlab, channels); first += Pixels::kChannels) {
      Fragment<T, Operand::kB> features[kSteps][kUnits];
#pragma unroll
      for (int i = 0; i < kSteps; ++i) {
        const Pixels loaded(pixels + i * kStepDepth<T>, Pixels::lane_channel(first, channels));
#pragma unroll
        for (int unit = 0; unit < kUnits; ++unit) features[i][unit] = loaded.fragment(unit);
      }
#pragma unroll 1
      for (int point = 16 * part; point < count_; point += 16 * parts) {
        FragmentC sums[kUnits];
#pragma unroll
        for (int i = 0; i < kSteps; ++i) {
          const auto weights =
              load_transposed<Operand::kA>(weights_ + i * kStepDepth<T> * pitch_ + point, pitch_);
#pragma unroll
          for (int unit = 0; unit < kUnits; ++unit)
            sums[unit].add_product(weights, features[i][unit]);
        }
        Pixels::add(sums, adder, points_ + point, first);
      }
    }
  }

 private:
  // Where a pixel's span lies in its row of W.
  struct SpanInRow {
    T* row;
    int top, left, region_height, region_width, width, count;
    unsigned corner;

    __device__ __forceinline__ unsigned point(int i, int j) const { return corner + i * width + j; }
    // With `counts` last, ptxas keeps half as many of the gradient's loads in flight.
    __device__ __forceinline__ bool has(bool counts, int i, int j) const {
      return counts & is_within(top + i, region_height) & is_within(left + j, region_width) &
             is_within(point(i, j), count);
    }
    // False only if it has no point in any of these rows.
    __device__ __forceinline__ bool reaches(int rows) const {
      return point(rows, -left) < static_cast<unsigned>(count + rows * width);
    }
  };

  __device__ __forceinline__ SpanInRow in_row(const Spans& spans,
                                              dispatch::Placement<float> at) const {
    const bool apart = is_apart(spans);
    const int slot = threadIdx.x % kHalfTile, width = apart ? spans.span_x : region_.width;
    const int top = at.y - region_.y, left = at.x - region_.x;
    const unsigned corner =
        apart ? slot * spans.span_points() : static_cast<unsigned>(top) * width + left;
    return {weights_ + slot * pitch_, top, left, region_.height, region_.width, width, count_,
            corner - first_};
  }

  // One outside the level weighs 0, and the region's first stands in for it.
  __device__ __forceinline__ static int2 point_of_a_span(const Spans& spans, int n) {
    const int2 origin = spans.placements.origin[n / spans.span_points()];
    const int index = n % spans.span_points(), y = origin.y + index / spans.span_x,
              x = origin.x + index % spans.span_x;
    return spans.map().contains(y, x)
               ? make_int2(x, y)
               : make_int2(spans.placements.region.x, spans.placements.region.y);
  }

  const Region region_;
  const int first_, count_, pitch_;
  Site* const points_;
  T* const weights_;
};

}  // namespace percept::cuda
