// A warp at the receiving end of the relay. Its 16 pixels stay in registers, and its warpgroup
// multiplies them by the stages that touch any span of their half of the tile. It keeps and blends
// its own spans, so it meets the other warps only in a product.
#pragma once

#include "kernels_cuda/cost_volume/lookup/blend.cuh"
#include "kernels_cuda/cost_volume/lookup/tile.cuh"
#include "kernels_cuda/cost_volume/lookup/warpgroups/relay.cuh"

namespace percept::cuda {

// In shared memory, for each warp.
struct alignas(16) WarpSpans {
  // From an even column on. The odd number of pairs puts 16 spans in different banks.
  struct Span {
    float2 pairs[kSpan][kSpan / 2 + 1], unused;
  } spans[kGroupPixels];
  std::int64_t in_volume[kGroupPixels];  // -1 without a pixel
};

template <class T>
class Multiplier {
 public:
  __device__ __forceinline__ Multiplier(const LookupPlan& plan, Relay& relay, WarpSpans& memory)
      : plan_(plan), relay_(relay), memory_(memory) {}

  __device__ __forceinline__ void take_pixels(unsigned tile) {
    Centre centre;
    const bool exists = GroupTile(plan_, tile).find(first_slot_ + pixel(), centre);
    if (lane_ < kGroupPixels) memory_.in_volume[lane_] = exists ? plan_.in_volume(centre) : -1;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      relay_.await_filled();
      if (first_slot_ / kHalfTile == half) {
#pragma unroll
        for (int step = 0; step < kSteps; ++step) {
          Panel& panel = relay_.stage()[step / Panel::kSteps];
          load_matrices(features_[step], panel.at(first_slot_ % kHalfTile + pixel(),
                                                  step % Panel::kSteps * 2 + lane_ / kGroupPixels));
        }
      }
      relay_.hand_back();
    }
  }

  __device__ __forceinline__ void take_level(int level, float scale) {
    relay_.await_filled();
    const unsigned origin = relay_.note().origins[first_slot_ + pixel()];
    const float2 fraction = relay_.note().fractions[first_slot_ + pixel()];
    const PixelMap& map = plan_.levels[level];
    const bool is_whole = Place::are_in_order(Place::of(0, 0), origin, origin,
                                              Place::of(map.height - kSpan, map.width - kSpan));
    if (!__all_sync(kAllLanes, is_whole)) clear();  // no stage brings the points outside the level
    keep_spans();
    __syncwarp();
    write_taps(level, Blend<float>(fraction.y, fraction.x, scale), origin % 2 != 0);
    __syncwarp();
  }

 private:
  static constexpr int kSteps = Ring::kPanels * Panel::kSteps, kPairs = Panel::kRows / 8;

  // Two lanes have each, except in a product.
  __device__ __forceinline__ int pixel() const { return lane_ % kGroupPixels; }

  __device__ __forceinline__ void clear() const {
    for (unsigned at = lane_; at < sizeof memory_.spans / kVectorBytes; at += kWarp)
      reinterpret_cast<uint4*>(memory_.spans)[at] = {};
    __syncwarp();
  }

  // The sums of one stage go to their spans during the product of the next.
  __device__ __forceinline__ void keep_spans() {
    const auto first_pair = [&](int slot) { return relay_.note().origins[slot] & ~1U; };
    const int half = first_slot_ / kHalfTile * kHalfTile;
    const unsigned in_half[] = {first_pair(half + lane_), first_pair(half + kWarp + lane_)};
    const unsigned own[] = {first_pair(first_slot_ + lane_ / 4),
                            first_pair(first_slot_ + 8 + lane_ / 4)};
    const unsigned to_last = row_and_column(kSpan - 1, kSpan);
    const unsigned start = shared_address(memory_.spans + lane_ / 4);

    PanelSums earlier = {};
    Vector<unsigned> places[2];
#pragma unroll
    for (int k = 0; k < kPairs; ++k) places[k / 4][k % 4] = Place::kNowhere;
    const auto keep_earlier = [&] {
      constexpr unsigned kStepBytes = sizeof(float) | sizeof(WarpSpans::Span::pairs[0]) << 8;
#pragma unroll
      for (int k = 0; k < 2 * kPairs; ++k) {
        const int pair = k / 2, row = k % 2;
        const unsigned place = places[pair / 4][pair % 4], span = own[row];
        const unsigned target = __dp2a_lo(place - span, kStepBytes,
                                          start + row * 8 * unsigned{sizeof(WarpSpans::Span)});
        store_pair_if(Place::are_in_order(span, place, place, span + to_last), target,
                      earlier[pair][2 * row], earlier[pair][2 * row + 1]);
      }
    };

#pragma unroll 1
    for (bool goes_on = true; goes_on;) {
      relay_.await_filled();
      const Note& note = relay_.note();
      const auto touches = [&](unsigned span) {
        return Place::are_in_order(span, note.greatest, note.least, span + to_last);
      };
      goes_on = note.ends_level == 0;
      if (!__any_sync(kAllLanes, touches(in_half[0]) | touches(in_half[1]))) {
        relay_.hand_back();
        continue;
      }
      PanelSums sums;
      show_to_products();
      start_product<T>(sums, features_, relay_.stage());
      keep_earlier();
      places[0] = load_vector<unsigned>(note.pairs[lane_ % 4]);
      places[1] = load_vector<unsigned>(note.pairs[lane_ % 4] + 4);
      await_product(sums);
      relay_.hand_back();
      __syncwarp();  // regions may overlap
#pragma unroll
      for (int k = 0; k < 4 * kPairs; ++k) earlier[k / 4][k % 4] = pinned(sums[k / 4][k % 4]);
    }
    keep_earlier();
  }

  // A pixel's two lanes take the upper and the lower rows, and both the middle one.
  __device__ __forceinline__ void write_taps(int level, const Blend<float>& blend,
                                             bool is_odd) const {
    constexpr int kRows = kTaps / 2 + 1;
    const int top = lane_ / kGroupPixels * (kTaps - kRows);
    T taps[kRows][kTaps];
    float above[kTaps];
#pragma unroll
    for (int i = 0; i <= kRows; ++i) {
      float row[kSpan + 2];
#pragma unroll
      for (int j = 0; j <= kSpan / 2; ++j) {
        const float2 pair = memory_.spans[pixel()].pairs[top + i][j];
        row[2 * j] = pair.x, row[2 * j + 1] = pair.y;
      }
#pragma unroll
      for (int j = 0; j < kTaps; ++j) {
        const float mixed =
            blend.along_x(is_odd ? row[j + 1] : row[j], is_odd ? row[j + 2] : row[j + 1]);
        if (i > 0) taps[i - 1][j] = T(blend.along_y(above[j], mixed));
        above[j] = mixed;
      }
    }

    const std::int64_t* stride = plan_.volume.stride;
    T* const first = plan_.volume.at<T>(0, level);
    if (stride[3] != 1 || stride[4] != kTaps) {
      const std::int64_t at = memory_.in_volume[pixel()];
      const auto step = static_cast<unsigned>(stride[4] * sizeof(T));
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        const char* row = reinterpret_cast<const char*>(first + at + (top + i) * stride[3]);
#pragma unroll
        for (int j = 0; j < kTaps; ++j) {
          if (at >= 0) *reinterpret_cast<T*>(const_cast<char*>(stepped(row, j, step))) = taps[i][j];
        }
      }
      return;
    }
    // Channels-last: the taps take the spans' place, and leave in the order of memory.
    const auto staged = [&](int slot) { return reinterpret_cast<T*>(memory_.spans + slot); };
    __syncwarp();
#pragma unroll
    for (int k = 0; k < kRows * kTaps; ++k) {
      if (k % kRows > 0 || top == 0)
        staged(pixel())[k / kRows * kTaps + top + k % kRows] = taps[k % kRows][k / kRows];
    }
    __syncwarp();
    constexpr int kTurns = dispatch::ceil_div(kTaps * kTaps, kWarp), kAtOnce = 8;
#pragma unroll
    for (int begin = 0; begin < kGroupPixels; begin += kAtOnce) {
      T values[kAtOnce][kTurns];
      std::int64_t at[kAtOnce];
#pragma unroll
      for (int k = 0; k < kAtOnce * kTurns; ++k) {
        at[k / kTurns] = memory_.in_volume[begin + k / kTurns];
        values[k / kTurns][k % kTurns] = staged(begin + k / kTurns)[k % kTurns * kWarp + lane_];
      }
#pragma unroll
      for (int k = 0; k < kAtOnce; ++k) {
        T* out = pinned(first + at[k] + lane_);
#pragma unroll
        for (int turn = 0; turn < kTurns; ++turn) {
          if (at[k] >= 0 && turn * kWarp + lane_ < kTaps * kTaps)
            out[turn * kWarp] = values[k][turn];
        }
      }
    }
  }

  const LookupPlan& plan_;
  Relay& relay_;
  WarpSpans& memory_;
  const int first_slot_ = warp_in_block() * kGroupPixels, lane_ = threadIdx.x % kWarp;
  std::uint32_t features_[kSteps][4] = {};
};

}  // namespace percept::cuda
