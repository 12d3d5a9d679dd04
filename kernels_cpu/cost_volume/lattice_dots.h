// The dot products of a strip's pixels with their lattice points: the lookup's inner loop.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels_cpu/cost_volume/levels.h"
#include "kernels_cpu/cost_volume/strip.h"
#include "kernels_cpu/storage.h"

namespace percept::cpu {

// dots[point][pixel] for a block of Pixels x Points, vectorised across channels. With four pixels
// and 16 registers, seven loads feed twelve multiply-adds.
template <auto MulAdd, int Pixels, int Points, class Real, class Stored>
PERCEPT_INLINE void dot_block(const Real* const* pixels, const Stored* image,
                              const std::int64_t* offsets, std::int64_t channels, Real* dots) {
  Vec<Real> sums[Points * Pixels];
  const Stored* points[Points];
  unroll<Points * Pixels>([&](auto i) { sums[i] = Vec<Real>(0); });
  unroll<Points>([&](auto n) { points[n] = image + offsets[n]; });
  for (std::int64_t c = 0; c < channels; c += kLanes<Real>) {
    Vec<Real> point[Points];
    unroll<Points>([&](auto n) { point[n] = load(points[n] + c); });
    unroll<Pixels>([&](auto p) {
      const Vec<Real> pixel = in_register(load(pixels[p] + c));
      unroll<Points>(
          [&](auto n) { sums[n * Pixels + p] = MulAdd(pixel, point[n], sums[n * Pixels + p]); });
    });
  }
  unroll<Points * Pixels / 4>([&](auto i) {
    store_sums(dots + 4 * i, sums[4 * i], sums[4 * i + 1], sums[4 * i + 2], sums[4 * i + 3]);
  });
}

template <auto MulAdd, int Pixels, class Real, class Stored>
void bundle_dots(const Bundle<Pixels>& bundle, const Real* packed_strip, const Stored* image,
                 std::int64_t channels, Real* dots) {
  // Eight sums hide the latency of a multiply-add; more need registers for the points too.
  constexpr int kPoints = Pixels == 1 ? 8 : kRegisters == 32 ? 6 : 3;
  static_assert(kPoints <= kBundleSlack);
  const Real* pixels[Pixels];
  for (int p = 0; p < Pixels; ++p) pixels[p] = packed_strip + bundle.members[p].slot * channels;

  Real found[(kMaxBundlePoints + kBundleSlack) * Pixels];
  for (int n = 0; n < bundle.count; n += kPoints)
    dot_block<MulAdd, Pixels, kPoints>(pixels, image, bundle.points + n, channels,
                                       found + n * Pixels);
  bundle.for_each_link([&](int in_strip, int in_bundle) { dots[in_strip] = found[in_bundle]; });
}

// Multiplies in the type that is computed in. A worker's memory holds the strip's features.
template <class Real>
class WidenedDots {
 public:
  WidenedDots(const dispatch::LookupInputs& in, dispatch::Context& context)
      : f1_(in.f1), channels_(padded_channels<Real>(in.f1)), maps_(in, context) {}

  std::int64_t scratch() const { return kSlots * channels_; }

  void pack(const StripArea& area, std::int64_t image, Real* memory) const {
    area.pack(f1_, image, memory);
  }

  // Fills dots[point * kSlotPitch + slot]; points outside the map give 0, or its border's.
  void fill(const Strip<Real>& strip, const Pane& pane, std::int64_t image, const Real* memory,
            Real* dots) const {
    const Level<Real>& map = maps_[strip.level];
    strip.clear(pane, dots);
    strip.for_each_bundle(pane, map, {0, map.height}, [&](const auto& bundle) {
      map.with_image(image, [&](const auto* first) {
        bundle_dots<mul_add<Real>>(bundle, memory, first, channels_, dots);
      });
    });
    strip.repeat_border(pane, map, dots);
  }

 private:
  const dispatch::View<4>& f1_;
  std::int64_t channels_;
  Levels<Real> maps_;
};

}  // namespace percept::cpu
