// Between one row of a map, in any layout, and whole vectors along x of the type that is computed
// in. Vector v of channel c is at c * channel_pitch + v * vector_pitch.
#pragma once

#include <algorithm>
#include <cstdint>

#include "dispatch/arithmetic.h"
#include "dispatch/view.h"
#include "kernels_cpu/storage.h"

namespace percept::cpu {

// Fewer channels are moved one by one, which beats transposing vectors that are mostly empty.
inline constexpr int kFewestTransposed = 8;

inline bool has_channels_innermost(const dispatch::View<4>& map) {
  return map.stride[1] == 1 && map.stride[3] != 1 && map.size[1] > 1;
}

// From a row whose elements are two apart. It reads none beyond the first and the last.
template <class Stored, class Real = RealOf<Stored>>
PERCEPT_INLINE Vec<Real> load_alternate(const Stored* row, std::int64_t x, std::int64_t width) {
  const auto from = [](const Stored* first) {
    return deinterleave(load(first), load(first + kLanes<Real>));
  };
  if (x + kLanes<Real> < width) [[likely]] {
    return from(row + 2 * x).first;
  }
  if (x > 0 && x + kLanes<Real> == width) return from(row + 2 * x - 1).second;
  return load(row + 2 * x, width - x, 2);
}

template <class Stored, class Real>
void widen_pixels(const dispatch::View<4>& map, const Stored* row, Real* target,
                  std::int64_t channel_pitch, std::int64_t vector_pitch) {
  constexpr int kWidth = kLanes<Real>;
  const std::int64_t channels = map.size[1], width = map.size[3], stride = map.stride[3];
  for (std::int64_t x = 0; x < width; x += kWidth, target += vector_pitch) {
    for (std::int64_t c = 0; c < channels; c += kWidth) {
      const Stored* pixel = row + x * stride + c;
      Real* vector = target + c * channel_pitch;
      if (x + kWidth <= width && c + kWidth <= channels) [[likely]] {
        Vec<Real> block[kWidth];
        unroll<kWidth>([&](auto i) {
          __builtin_prefetch(pixel + 2 * kWidth * stride);
          block[i] = load(pixel), pixel = stepped(pixel, stride);
        });
        transpose(block);
        unroll<kWidth>(
            [&](auto i) { store(vector, block[i]), vector = stepped(vector, channel_pitch); });
      } else {
        Vec<Real> block[kWidth];
#pragma GCC unroll 1
        for (int i = 0; i < kWidth; ++i)
          block[i] = load(pixel + i * stride, x + i < width ? channels - c : 0);
        transpose(block);
        for (int i = 0; i < kWidth && c + i < channels; ++i)
          store(vector + i * channel_pitch, block[i]);
      }
    }
  }
}

// Lanes past the end of the row are 0.
template <class Real>
[[gnu::noinline]] void widen_rows(const dispatch::View<4>& map, std::int64_t batch, int y,
                                  Real* target, std::int64_t channel_pitch,
                                  std::int64_t vector_pitch) {
  with_stored<Real>(map.dtype, [=, &map]<class Stored>(Stored) {
    const Stored* first = map.at<const Stored>(batch, 0, y);
    if (has_channels_innermost(map) && map.size[1] >= kFewestTransposed)
      return widen_pixels(map, first, target, channel_pitch, vector_pitch);
    const std::int64_t width = map.size[3], stride = map.stride[1];
    const auto widen = [=, &map](std::int64_t step, const auto& load_from) {
      for (std::int64_t c = 0; c < map.size[1]; ++c) {
        const Stored* row = first + c * stride;
        Real* vector = target + c * channel_pitch;
        for (std::int64_t x = 0; x < width; x += kLanes<Real>, vector += vector_pitch) {
          __builtin_prefetch(row + x * step + 2 * stride);  // each channel's row starts cold
          store(vector, load_from(row, x));
        }
      }
    };
    const std::int64_t step = map.stride[3];
    if (step == 1) return widen(1, [=](auto row, auto x) { return load(row + x, width - x); });
    if (step == 2) return widen(2, [=](auto row, auto x) { return load_alternate(row, x, width); });
    widen(step, [=](auto row, auto x) { return load(row + x * step, width - x, step); });
  });
}

// The reverse, from [channel][x] into a map whose channels are innermost.
template <class Real>
[[gnu::noinline]] void narrow_pixels(const Real* source, std::int64_t channel_pitch,
                                     const dispatch::View<4>& map, std::int64_t batch, int y) {
  constexpr int kWidth = kLanes<Real>;
  const std::int64_t channels = map.size[1], width = map.size[3], stride = map.stride[3];
  with_stored<Real>(map.dtype, [=, &map]<class Stored>(Stored) {
    Stored* row = map.at<Stored>(batch, 0, y);
    for (std::int64_t x = 0; x < width; x += kWidth) {
      if (channels < kFewestTransposed) {
        for (std::int64_t c = 0; c < channels; ++c)
          store(row + x * stride + c, load(source + c * channel_pitch + x), width - x, stride);
        continue;
      }
      for (std::int64_t next = 0; next < channels; next += kWidth) {
        // The last block overlaps the one before it, so as to be whole.
        const std::int64_t c = std::max<std::int64_t>(std::min(next, channels - kWidth), 0);
        Stored* pixel = row + x * stride + c;
        const Real* vector = source + c * channel_pitch + x;
        if (x + kWidth <= width && channels >= kWidth) [[likely]] {
          Vec<Real> block[kWidth];
          unroll<kWidth>(
              [&](auto i) { block[i] = load(vector), vector = stepped(vector, channel_pitch); });
          transpose(block);
          unroll<kWidth>([&](auto i) {
            __builtin_prefetch(pixel + 2 * kWidth * stride, 1);
            store(pixel, block[i]), pixel = stepped(pixel, stride);
          });
        } else {
          Vec<Real> block[kWidth];
          for (int i = 0; i < kWidth; ++i)
            block[i] = load(vector + std::min<std::int64_t>(i, channels - 1) * channel_pitch);
          transpose(block);
          const std::int64_t pixels = std::min<std::int64_t>(kWidth, width - x);
#pragma GCC unroll 1
          for (int i = 0; i < pixels; ++i) store(pixel + i * stride, block[i], channels);
        }
      }
    }
  });
}

// From [phase][channel][x] into dense rows, in which the phases take turns.
template <class Real>
[[gnu::noinline]] void narrow_phases(const Real* source, int phases, std::int64_t channel_pitch,
                                     const dispatch::View<4>& map, std::int64_t batch, int y) {
  constexpr int kWidth = kLanes<Real>;
  const std::int64_t width = map.size[3], phase_pitch = map.size[1] * channel_pitch;
  with_stored<Real>(map.dtype, [=, &map]<class Stored>(Stored) {
    for (std::int64_t c = 0; c < map.size[1]; ++c) {
      Stored* row = map.at<Stored>(batch, c, y);
      const Real* vector = source + c * channel_pitch;
      for (std::int64_t x = 0; x < width; x += phases * kWidth, vector += kWidth) {
        __builtin_prefetch(row + x + 2 * map.stride[1], 1);
        if (phases == 2) {
          const auto [low, high] = interleave(load(vector), load(vector + phase_pitch));
          store(row + x, low, width - x), store(row + x + kWidth, high, width - x - kWidth);
          continue;
        }
        for (int phase = 0; phase < phases; ++phase) {
          store(row + x + phase, load(vector + phase * phase_pitch),
                dispatch::ceil_div(width - x - phase, phases), phases);
        }
      }
    }
  });
}

}  // namespace percept::cpu
