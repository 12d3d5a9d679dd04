// A tile's share of the features' gradients, on tensor cores.
//
// Laid over the tile's region, the weights (spread.cuh) are a matrix W[pixel][point] in shared
// memory, and the gradients are W * points and W^T * pixels. Each warp takes one of these for a
// slab of channels. No other warp wants its features, so they go straight from global memory to its
// registers, and no barrier follows the one that completes W.
#pragma once

#include "kernels_cuda/cost_volume/lookup/backward_params.cuh"
#include "kernels_cuda/cost_volume/lookup/spread.cuh"
#include "kernels_cuda/cost_volume/lookup/tile.cuh"
#include "kernels_cuda/tensor_core.cuh"

namespace percept::cuda {

// Where a pixel or a point is.
struct Site {
  const char* features;
  std::int64_t sums;
};

// One step of depth by 16 * Units channels, as right-hand operands. A product's columns may come in
// any order: in this one, a lane loads neighbouring channels, and ends with the sums of neighbours.
template <class T, int Units>
class Features {
 public:
  static constexpr int kChannels = 16 * Units;

  // The first that this lane loads. Channels do not mix, so one past the last may be any other.
  __device__ __forceinline__ static int lane_channel(int first, int channels) {
    const int column = threadIdx.x % kWarp / 4;
    const int channel = first + (Units == 1 ? 2 * column : column / 2 * 4 + column % 2 * 16);
    return channel < channels ? channel : first;
  }

  __device__ __forceinline__ Features(const Site* sites, int channel) {
#pragma unroll
    for (int i = 0; i < 2 * kPerWord; ++i) {
      const int depth = (i / kPerWord * 4 + threadIdx.x % 4) * kPerWord + i % kPerWord;
      rows_[i] = load_vector<T, 2 * Units>(as_global(sites[depth].features) + channel * sizeof(T));
    }
  }

  __device__ __forceinline__ Fragment<T, Side::kRight> fragment(int unit) const {
    std::uint32_t raw[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      Vector<T, kPerWord> word;
#pragma unroll
      for (int k = 0; k < kPerWord; ++k) word[k] = rows_[i % 2 * kPerWord + k][2 * unit + i / 2];
      memcpy(&raw[i], &word, sizeof word);
    }
    return Fragment<T, Side::kRight>(raw);
  }

  // Adds a product with these channels to 16 sites.
  __device__ __forceinline__ static void add(const Sums (&sums)[Units], const Adder<float>& adder,
                                             const Site* sites, int first_channel) {
#pragma unroll
    for (int i = 0; i < 4; i += 2) {
      const std::int64_t site = sites[Sums::row(i)].sums;
#pragma unroll
      for (int sixteen = 0; sixteen < Units; ++sixteen) {
        float run[4];
#pragma unroll
        for (int k = 0; k < 4; ++k) {
          run[k] = sums[k / 2 % Units].values[k % 2][i + (Units == 1 ? k / 2 : sixteen)];
        }
        adder.add_sixteen(site, first_channel + 16 * sixteen, run);
      }
    }
  }

 private:
  static constexpr int kPerWord = 4 / sizeof(T);
  Vector<T, 2 * Units> rows_[2 * kPerWord];
};

template <class T>
class RegionBackward {
 public:
  // Beyond the placements, or the spans if the weights are staged there.
  static constexpr int shared_bytes(int points) {
    return (kTilePixels + points) * sizeof(Site) +
           kTilePixels * transposed_pitch(points) * sizeof(T);
  }

  // For the region's points from `first` on, as many as fit.
  __device__ __forceinline__ RegionBackward(const BackwardParams& p, const Tile& tile,
                                            const Region& region, const Spans<float>& spans,
                                            int first)
      : p_(p),
        tile_(tile),
        map_(region.map),
        count_(min(region.points() - first, p.most_points)),
        pitch_(dispatch::round_up(count_, 16) + 8),
        pixels_(p.stages_weights ? reinterpret_cast<Site*>(spans.end)
                                 : reinterpret_cast<Site*>(spans.values)),
        points_(pixels_ + kTilePixels),
        weights_(reinterpret_cast<T*>(points_ + p.most_points)) {
    if (first > 0) __syncthreads();
    list_sites(region, spans.placements, first);
    clear_shared(weights_, kTilePixels * pitch_ * sizeof(T), kTileThreads);
    __syncthreads();
    const int2 origin = spans.placements.origin[spread_pixel()];
    const int top = origin.y - region.y, left = origin.x - region.x;
    T* row = weights_ + spread_pixel() * pitch_;
    const auto store = [&](int i, int j, float weight) {
      const unsigned point = static_cast<unsigned>(top + i) * region.width + left + j - first;
      store_shared_if(is_within(top + i, region.height) & is_within(left + j, region.width) &
                          is_within(point, count_),
                      row, point, T(weight));
    };
    if (p.stages_weights) {
      const float* span = spans.values + spread_pixel() * p.plan.span_pitch;
      for (int i = threadIdx.x / kTilePixels; i < tile.span_y; i += kThreadsPerPixel) {
        for (int j = 0; j < tile.span_x; ++j) store(i, j, span[i * tile.span_x + j]);
      }
    } else {
      spread<T>(p.plan, tile, spans.placements, store);
    }
    __syncthreads();
  }

  __device__ __forceinline__ void run() const {
    const Adder<float> to_pixels(p_.sums.f1, map_);
    const Adder<float> to_points(p_.sums.levels[tile_.level], map_);
    for (int task = warp_in_block(); task < 2 * p_.slabs * p_.parts; task += kTileWarps) {
      unsigned part = task / 2;
      const int channel = p_.slabs.peel(part) * kSlab;
      // Some warps wait for loads while others wait for atomics.
      if ((task + task / kTileWarps) % 2 == 0) {
        if (to_pixels.is_wanted()) sum_for_pixels(to_pixels, channel, part);
      } else if (to_points.is_wanted()) {
        sum_for_points(to_points, channel, part);
      }
    }
  }

 private:
  // Empty slots, and sites past the last point, weigh 0 and repeat another.
  __device__ __forceinline__ void list_sites(const Region& region,
                                             const Placements<float>& placements, int first) const {
    if (const int slot = kTileThreads - 1 - threadIdx.x; slot < kTilePixels) {
      const int pixel = placements.features[slot] != nullptr ? slot : 0;
      pixels_[slot] = {placements.features[pixel], placements.in_f1[pixel] * p_.sums.f1.channels};
    }
#pragma unroll 1
    for (int n = threadIdx.x; n < pitch_ - 8; n += kTileThreads) {
      const int2 point = region.point(first + min(n, count_ - 1));
      points_[n] = {p_.plan.levels[tile_.level].at(map_, point.y, point.x),
                    p_.sums.levels[tile_.level].pixel(map_, point.y, point.x)};
    }
  }

  // The sums of all pixels stay in registers while the points go by.
  __device__ __forceinline__ void sum_for_pixels(const Adder<float>& adder, int first_channel,
                                                 int part) const {
    using Points = Features<T, kSlab / 16>;
    const int channel = Points::lane_channel(first_channel, p_.sums.f1.channels);
    const int step = p_.parts * kStepDepth<T>, first = part * kStepDepth<T>;
    if (first >= count_) return;
    const auto fetch = [&](int point) {
      return Points(points_ + (point < count_ ? point : first), channel);
    };
    Sums sums[kTilePixels / 16][2];
    Points next = fetch(first), after_next = fetch(first + step);
#pragma unroll 2
    for (int point = first; point < count_; point += step) {
      const Fragment<T, Side::kRight> features[] = {next.fragment(0), next.fragment(1)};
      next = after_next;
      after_next = fetch(point + 2 * step);
#pragma unroll
      for (int i = 0; i < kTilePixels / 16; ++i) {
        const auto weights = load_fragment<Side::kLeft>(weights_ + 16 * i * pitch_ + point, pitch_);
        sums[i][0].add_product(weights, features[0]);
        sums[i][1].add_product(weights, features[1]);
      }
    }
#pragma unroll
    for (int i = 0; i < kTilePixels / 16; ++i) {
      Points::add(sums[i], adder, pixels_ + 16 * i, first_channel);
    }
  }

  // The features of all pixels stay in registers: in float32, half a slab's.
  __device__ __forceinline__ void sum_for_points(const Adder<float>& adder, int slab,
                                                 int part) const {
    constexpr int kUnits = 4 / sizeof(T), kSteps = kTilePixels / kStepDepth<T>;
    using Pixels = Features<T, kUnits>;
#pragma unroll 1
    for (int first = slab; first < min(slab + kSlab, p_.sums.f1.channels);
         first += Pixels::kChannels) {
      Fragment<T, Side::kRight> features[kSteps][kUnits];
#pragma unroll
      for (int i = 0; i < kSteps; ++i) {
        const Pixels pixels(pixels_ + i * kStepDepth<T>,
                            Pixels::lane_channel(first, p_.sums.f1.channels));
#pragma unroll
        for (int unit = 0; unit < kUnits; ++unit) features[i][unit] = pixels.fragment(unit);
      }
#pragma unroll 1
      for (int point = 16 * part; point < count_; point += 16 * p_.parts) {
        Sums sums[kUnits];
#pragma unroll
        for (int i = 0; i < kSteps; ++i) {
          const auto weights =
              load_transposed<Side::kLeft>(weights_ + i * kStepDepth<T> * pitch_ + point, pitch_);
#pragma unroll
          for (int unit = 0; unit < kUnits; ++unit)
            sums[unit].add_product(weights, features[i][unit]);
        }
        Pixels::add(sums, adder, points_ + point, first);
      }
    }
  }

  const BackwardParams& p_;
  const Tile& tile_;
  const int map_, count_, pitch_;
  Site *const pixels_, *const points_;
  T* const weights_;
};

}  // namespace percept::cuda
