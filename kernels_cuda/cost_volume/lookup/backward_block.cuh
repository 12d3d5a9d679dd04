// What a block of the backward pass on tensor cores does (region_backward.cuh).
//
// The L2 cache's atomics are the limit. So a block that Keeps holds its pixels' sums in registers
// through all looks and then writes them. Any other takes one look and adds them, for several
// centres at once where it can (merged_centres.cuh).
#pragma once

#include "kernels_cuda/cost_volume/lookup/feature_sums.cuh"
#include "kernels_cuda/cost_volume/lookup/region_backward.cuh"
#include "kernels_cuda/cost_volume/lookup/span_backward.cuh"
#include "kernels_cuda/cost_volume/lookup/tile.cuh"

namespace percept::cuda {

template <bool Keeps>
using RegionTile = Tile<float, kHalfTile, Keeps ? kLooksAtOnce : 1>;

// A block has a slab for each warp.
inline constexpr int kBlockChannels = kTileWarps * kSlab;

struct BackwardParams {
  LookupPlan plan;
  FeatureSums sums;
  Extent looks;
};

struct RegionParams : BackwardParams {
  // Whether the weights come by way of the spans: a border is folded there, and sorted pixels
  // gather their gradient once rather than in each turn. Not with Keeps.
  bool stages_weights;
  int run;          // the centres of a block; 1 with Keeps or stages_weights
  Extent runs;      // of a pixel
  int first_site;   // byte of shared memory
  int most_points;  // of W; more take turns
  int channels;     // padded
  Extent channel_parts;
  dispatch::View<4> grad_f1;  // with Keeps
  bool writes_quads;
  float scale;
};

template <class T>
__device__ __forceinline__ void write_pixels(const RegionParams& p, const Slots<kHalfTile>& slots,
                                             const PixelSums& sums, int slab) {
  const dispatch::View<4>& target = p.grad_f1;
#pragma unroll
  for (int i = 0; i < kHalfTile / 8; ++i) {
    const auto [image, pixel] = slots.in_f1[8 * i + fragment_row()];
#pragma unroll
    for (int sixteen = 0; sixteen < kSlab / 16; ++sixteen) {
      const int channel = slab + 16 * sixteen + fragment_word() * 4,
                count = static_cast<int>(target.size[1]) - channel;
      if (image < 0 || count <= 0) continue;
      float run[4];
      Features<T, kSlab / 16>::take_run(sums[i / 2], i % 2, sixteen, run);
      const Vector<T, 4> quad{
          {T(p.scale * run[0]), T(p.scale * run[1]), T(p.scale * run[2]), T(p.scale * run[3])}};
      T* out = target.at<T>(image, channel, 0, pixel);
      if (p.writes_quads) {
        store_global(out, quad);
        continue;
      }
#pragma unroll
      for (int c = 0; c < 4; ++c, out += target.stride[1]) {
        if (c < count) *out = quad[c];
      }
    }
  }
}

template <class T, bool Keeps, bool FixedPoint>
class BackwardBlock {
 public:
  __device__ __forceinline__ BackwardBlock(const RegionParams& p, unsigned tile, int first_channel)
      : p_(p),
        tile_(p.plan, tile),
        pixels_(reinterpret_cast<Site*>(shared_memory() + p.first_site)),
        first_channel_(first_channel),
        slabs_(min(dispatch::ceil_div(p.channels - first_channel, kSlab), int{kTileWarps})) {}

  __device__ __forceinline__ void take_all_looks() {
#pragma unroll 1
    for (int first = 0; first < p_.looks; first += kLooksAtOnce) {
      const int end = min(first + kLooksAtOnce, p_.looks);
      place(first, end - first);
#pragma unroll 1
      for (int look = first; look < end; ++look) take_turns(tile_.spans(look));
    }
    if (has_pixels()) write_pixels<T>(p_, tile_.memory.slots, sums_, own_slab());
  }

  // Takes `centres` from the tile's own on if they overlap, or else one. Returns how many.
  __device__ __forceinline__ int take_look(int look, int centres) {
    if (centres > 1)
      merged().place(tile_.pixel(threadIdx.x % kHalfTile), Look(p_.plan, look), centres);
    place(look, 1);
    const auto spans = tile_.spans(look);
    if (centres > 1) {
      Region all;
      if (!merged().overlap(spans, centres, all))
        centres = 1;
      else if (threadIdx.x == 0)
        tile_.memory.looks[0].region = all;
      __syncthreads();
    }
    if (spans.placements.region.is_empty()) return centres;
    const bool overlap = centres > 1 || spans.placements.region.has_at_most(kMostSpansPerRegion *
                                                                            spans.span_points());
    if (!overlap && first_channel_ > 0) return 1;
    if (p_.stages_weights || !overlap) spread_into<T>(spans);
    if (overlap)
      take_turns(spans, centres);
    else
      span_backward<T>(spans, p_.sums.f1, p_.sums.levels[spans.level]);
    return centres;
  }

 private:
  using Matrix = Weights<T, Keeps>;

  __device__ __forceinline__ MergedCentres& merged() const {
    return *reinterpret_cast<MergedCentres*>(&tile_.memory + 1);
  }
  __device__ __forceinline__ int own_slab() const { return first_channel_ + warp_ * kSlab; }
  __device__ __forceinline__ bool has_pixels() const {
    return warp_ < slabs_ && (Keeps || p_.sums.f1.sums != nullptr);
  }

  // An empty slot weighs 0, and repeats the first.
  __device__ __forceinline__ void place(int first_look, int count) {
    tile_.place(first_look, count);
    if (const int slot = kTileThreads - 1 - threadIdx.x; slot < kHalfTile) {
      const Slots<kHalfTile>& slots = tile_.memory.slots;
      const int from = slots.features[slot] != nullptr ? slot : 0;
      pixels_[slot] = {slots.features[from],
                       p_.sums.f1.pixel(slots.in_f1[from].image, slots.in_f1[from].pixel)};
    }
    __syncthreads();
  }

  __device__ __forceinline__ void take_turns(const Spans<float, kHalfTile>& spans,
                                             int centres = 1) {
    const Accumulator& level = p_.sums.levels[spans.level];
    const int points = Matrix::all_points(spans);
    int step = centres;
#pragma unroll 1
    for (int first = 0; first < points; first += p_.most_points) {
#pragma unroll 1
      for (int centre = 0; centre < centres;) {
        const Matrix weights(spans, level, first, min(points - first, p_.most_points),
                             p_.most_points, pixels_ + kHalfTile);
        if (centres == 1) {
          weights.set(spans, !Keeps && p_.stages_weights);
        } else if (!weights.add(spans, merged(), centre, centre + step) && step > 1) {
          step = 1;  // the weights of one centre cannot overflow
          continue;
        }
        // Some warps wait for loads while others wait for atomics.
        if (has_pixels() && warp_ % 2 == 0) sum_for_pixels(weights);
        if (level.sums != nullptr) sum_for_points(weights, level);
        if (has_pixels() && warp_ % 2 != 0) sum_for_pixels(weights);
        __syncthreads();
        centre += step;
      }
    }
  }

  __device__ __forceinline__ void sum_for_pixels(const Matrix& weights) {
    if constexpr (Keeps) {
      weights.sum_for_pixels(sums_, own_slab(), p_.channels);
    } else {
      PixelSums sums;
      weights.sum_for_pixels(sums, own_slab(), p_.channels);
      const Adder<float> adder(p_.sums.f1, tile_.memory.slots.map, FixedPoint);
#pragma unroll
      for (int i = 0; i < kHalfTile / 16; ++i)
        Features<T, kSlab / 16>::add(sums[i], adder, pixels_ + 16 * i, own_slab());
    }
  }

  // From the last warp down, so that those without pixels' sums come first. One or two slabs are
  // shared out by their points.
  __device__ __forceinline__ void sum_for_points(const Matrix& weights,
                                                 const Accumulator& level) const {
    const int task = kTileWarps - 1 - warp_, parts = slabs_ <= 2 ? 4 - slabs_ : 1;
    if (task >= slabs_ * parts) return;
    const int slab = parts == 1 ? task : task & (slabs_ - 1),
              part = parts == 1 ? 0 : task >> (slabs_ - 1);
    weights.sum_for_points(Adder<float>(level, tile_.memory.slots.map, FixedPoint), pixels_,
                           first_channel_ + slab * kSlab, p_.channels, part, parts);
  }

  const RegionParams& p_;
  RegionTile<Keeps> tile_;
  Site* const pixels_;  // and after them, the room for W
  const int first_channel_, slabs_, warp_ = warp_in_block();
  PixelSums sums_;
};

}  // namespace percept::cuda
