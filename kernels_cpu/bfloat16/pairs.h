// bfloat16 feature maps with each two channels as a pair (instructions.h), padded with zeros to
// whole vectors of pairs.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "kernels_cpu/bfloat16/instructions.h"
#include "kernels_cpu/layout/pixels.h"

namespace percept::cpu {

inline std::int64_t padded_pairs(const dispatch::View<4>& map) {
  return dispatch::round_up(map.size[1], 2 * kTileSide) / 2;
}

// Channels c and c + 1 of up to a vector of pixels, of which `source` is the first's channel c.
PERCEPT_INLINE Vec<float> load_pairs(const dispatch::View<4>& map, const BFloat16* source,
                                     std::int64_t c, std::int64_t count) {
  const auto channel = [&](int i) __attribute__((always_inline)) {
    const bool exists = c + i < map.size[1];
    return detail::bits_of(exists ? load(source + i * map.stride[1], count, map.stride[3]) : 0);
  };
  return detail::from_bits(channel(0) >> 16 | channel(1));
}

// Row y of `count` pairs as whole vectors, as widen_rows does: vector v of pair k goes to
// target[k * pair_pitch + v * vector_pitch].
inline void pair_rows(const dispatch::View<4> map, std::int64_t batch, int y, std::int64_t count,
                      float* target, std::int64_t pair_pitch, std::int64_t vector_pitch) {
  const std::int64_t width = map.size[3], stride = map.stride[1];
  for (std::int64_t c = 0; c < 2 * count; c += 2, target += pair_pitch) {
    const BFloat16* row = map.at<const BFloat16>(batch, std::min(c, map.size[1] - 1), y);
    float* vector = target;
    std::int64_t x = 0;
    for (; c + 1 < map.size[1] && x + kTileSide <= width; x += kTileSide, vector += vector_pitch) {
      __builtin_prefetch(row + x + 4 * stride);  // each channel's row starts cold
      __builtin_prefetch(row + x + 5 * stride);
      const detail::Words even = detail::load_half_words(row + x);
      store(vector, detail::from_bits(even | detail::load_half_words(row + x + stride) << 16));
    }
    for (; x < width; x += kTileSide, vector += vector_pitch)
      store(vector, load_pairs(map, row + x, c, width - x));
  }
}

// Packs a square of two vectors of pixels by as many channels. A whole vector is loaded from each
// channel, with two pixels in a lane, and the even and the odd pixels are transposed in turn.
PERCEPT_INLINE void pack_square(const BFloat16* source, std::int64_t channel_stride,
                                std::int64_t ahead, float* packed, std::int64_t pitch) {
  const auto next_channel = [&]() __attribute__((always_inline)) {
    detail::Words bits;
    std::memcpy(&bits, source, sizeof bits);
    __builtin_prefetch(source + ahead, 0, 2);
    source = stepped(source, channel_stride);
    return bits;
  };
  Vec<float> blocks[2][kTileSide];
  unroll<kTileSide>([&](auto i) __attribute__((always_inline)) {
    const detail::Words low = next_channel(), high = next_channel();
    blocks[0][i] = detail::from_bits((low & 0xffff) | high << 16);
    blocks[1][i] = detail::from_bits(low >> 16 | (high & 0xffff0000));
  });
  for (auto& block : blocks) {
    transpose(block);
    unroll<kTileSide>([&](auto i) { store(packed + 2 * i * pitch, block[i]); });
    packed += pitch;
  }
}

// Fills packed[pixel][pair], as pack_pixels does.
inline void pack_pairs(const dispatch::View<4>& map, std::int64_t batch, std::int64_t y,
                       std::int64_t x, std::int64_t count, float* packed) {
  constexpr int kSquare = 2 * kTileSide;
  const std::int64_t channels = map.size[1], pitch = padded_pairs(map);
  const std::int64_t channel_stride = map.stride[1], pixel_stride = map.stride[3];
  const BFloat16* row = map.at<const BFloat16>(batch, 0, y, x);
  if (channel_stride == 1) {
    for (std::int64_t p = 0; p < count && pitch > 0; ++p, packed += pitch) {
      store(packed + pitch - kTileSide, Vec<float>(0));
      std::memcpy(packed, row + p * pixel_stride, channels * sizeof(BFloat16));
    }
    return;
  }
  for (std::int64_t c = 0; c < channels; c += kSquare) {
    const BFloat16* source = row + c * channel_stride;
    if (c + kSquare <= channels && count >= kSquare && pixel_stride == 1) {
      // Runs this short are over before the hardware notices them. The next row follows the last.
      const std::int64_t ahead =
          c + kSquare < channels ? kSquare * channel_stride : map.stride[2] - c * channel_stride;
      for (std::int64_t next = 0; next < count; next += kSquare) {
        const std::int64_t p = std::min(next, count - kSquare);
        pack_square(source + p, channel_stride, ahead, packed + p * pitch + c / 2, pitch);
      }
      continue;
    }
    for (std::int64_t p = 0; p < count; p += kTileSide) {
      Vec<float> block[kTileSide];
      for (std::int64_t i = 0; i < kTileSide; ++i)
        block[i] = load_pairs(map, source + 2 * i * channel_stride + p * pixel_stride, c + 2 * i,
                              count - p);
      transpose(block);
      for (int i = 0; i < kTileSide && p + i < count; ++i)
        store(packed + (p + i) * pitch + c / 2, block[i]);
    }
  }
}

// Whether the map has that form already, as the levels of a pyramid do.
inline bool has_vector_pairs(const dispatch::View<4>& map) {
  return map.stride[1] == 1 && map.size[1] % (2 * kTileSide) == 0 &&
         (map.stride[0] | map.stride[2] | map.stride[3]) % 2 == 0 &&
         reinterpret_cast<std::uintptr_t>(map.data) % alignof(float) == 0;
}

inline PixelMap<float> paired(const dispatch::View<4>& map, dispatch::Context& context) {
  dispatch::View<4> pairs = map;
  pairs.size[1] = padded_pairs(map);
  for (const int dim : {0, 2, 3}) pairs.stride[dim] /= 2;
  if (has_vector_pairs(map)) return {PixelGrid::of(pairs), pairs.at<float>()};
  const auto packed = PixelMap<float>::allocate_like(pairs, context);
  Tasks(context, map.size[0] * packed.height, packed.row_stride).run([&](std::int64_t row, int) {
    const std::int64_t batch = row / packed.height, y = row % packed.height;
    pack_pairs(map, batch, y, 0, packed.width, packed.row(batch, y));
  });
  return packed;
}

}  // namespace percept::cpu
