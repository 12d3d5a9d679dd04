// Which lookups the CPU does channel by channel, on maps that it reads in place: those with too few
// channels to fill a vector, and those that want too little of a map to pay for packing it.
//
// For these its kernels take all groups of channels at once: the result's T is then [G, T].
#pragma once

#include <algorithm>
#include <climits>

#include "kernels_common/cost_volume/lookup.h"

namespace percept::dispatch {

inline constexpr int kMostPlanarSpan = 10;  // points along an axis: radius 4

inline std::int64_t groups_of(const LookupInputs& in, const View<7>& volume) {
  return volume.size[2] / in.position.size[1];
}

inline bool has_int_offsets(const View<4>& map) {
  return map.size[2] * map.stride[2] + map.size[3] * map.stride[3] <= INT_MAX;
}

inline bool is_planar_lookup(const LookupInputs& in, std::int64_t groups) {
  const auto fits = [](const WindowAxis& axis) {
    return axis.blends && axis.dilation == 1 && axis.taps < kMostPlanarSpan;
  };
  if (!fits(in.window.y) || !fits(in.window.x) || in.f1.numel() == 0) return false;
  // Nanoseconds on Zen 5.
  const auto channels = static_cast<double>(in.f1.size[1]);
  const double points = (in.window.y.taps + 1) * (in.window.x.taps + 1);
  const double windows = static_cast<double>(in.position.numel()) / 2 * in.level_count;
  const auto per_group = [&](double each) { return static_cast<double>(groups) * each; };
  const double planar = windows * (2 + points * (per_group(0.15) + 0.33 * channels));
  // Packed, a sweep places its centres once for all groups, but in whole vectors of a row.
  const bool is_sweep = points == 4;
  const auto width = static_cast<double>(in.f1.size[3]);
  const double placing = is_sweep ? 20 * (1 + 8 / width) : per_group(32 + points);
  double packed = windows * (placing + 0.04 * points * channels);
  for (int l = 0; l < in.level_count; ++l) {
    const View<4>& map = in.levels[l];
    if (map.numel() == 0 || !has_int_offsets(map) ||
        map.size[1] * map.size[2] * map.size[3] > INT_MAX / 2)
      return false;
    if (map.stride[1] != 1 || map.size[1] % 16 != 0)
      packed += static_cast<double>(map.numel()) / channels * (2 + 0.2 * channels);
  }
  return planar < packed;
}

}  // namespace percept::dispatch
