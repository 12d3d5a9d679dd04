// Feature maps as the lookup wants them: each pixel's channels side by side, in the type that is
// computed in, and padded with zeros to whole vectors.
#pragma once

#include <cstdint>

#include "dispatch/arithmetic.h"
#include "dispatch/context.h"
#include "dispatch/view.h"
#include "kernels_cpu/storage.h"
#include "kernels_cpu/tasks.h"

namespace percept::cpu {

template <class Real>
std::int64_t padded_channels(const dispatch::View<4>& map) {
  return dispatch::round_up(map.size[1], kLanes<Real>);
}

// Copies `count` pixels of one row of `map`, from (batch, y, x) on.
template <class Real>
void pack_pixels(const dispatch::View<4>& map, std::int64_t batch, std::int64_t y, std::int64_t x,
                 std::int64_t count, Real* packed) {
  constexpr int kWidth = kLanes<Real>;
  const std::int64_t channels = map.size[1], pitch = padded_channels<Real>(map);
  const std::int64_t channel_stride = map.stride[1], pixel_stride = map.stride[3];
  with_stored<Real>(map.dtype, [&]<class Stored>(Stored) {
    const Stored* row = map.at<const Stored>(batch, 0, y, x);
    if (channel_stride == 1) {
      for (std::int64_t p = 0; p < count; ++p) {
        for (std::int64_t c = 0; c < channels; c += kWidth) {
          store(packed + p * pitch + c, load(row + p * pixel_stride + c, channels - c));
        }
      }
      return;
    }
    for (std::int64_t c = 0; c < channels; c += kWidth) {
      for (std::int64_t p = 0; p < count; p += kWidth) {
        const Stored* source = row + c * channel_stride + p * pixel_stride;
        Real* target = packed + p * pitch + c;
        Vec<Real> block[kWidth];
        if (c + kWidth <= channels && p + kWidth <= count && pixel_stride == 1) {
          unroll<kWidth>([&](auto i) {
            block[i] = load(source + i * channel_stride);
            // Runs this short are over before the hardware notices them.
            __builtin_prefetch(source + (i + kWidth) * channel_stride, 0, 2);
          });
          transpose(block);
          unroll<kWidth>([&](auto i) { store(target + i * pitch, block[i]); });
        } else {
          for (int i = 0; i < kWidth; ++i) {
            const std::int64_t valid = c + i < channels ? count - p : 0;
            block[i] = load(source + i * channel_stride, valid, pixel_stride);
          }
          transpose(block);
          for (int i = 0; i < kWidth && p + i < count; ++i) store(target + i * pitch, block[i]);
        }
      }
    }
  });
}

// The reverse, into a map that is contiguous or channels-last, times `scale`.
template <class Real>
void unpack_pixels(const Real* packed, Real scale, const dispatch::View<4>& map, std::int64_t batch,
                   std::int64_t y, std::int64_t x, std::int64_t count) {
  constexpr int kWidth = kLanes<Real>;
  const std::int64_t channels = map.size[1], pitch = padded_channels<Real>(map);
  const std::int64_t channel_stride = map.stride[1];
  with_stored<Real>(map.dtype, [&]<class Stored>(Stored) {
    Stored* row = map.at<Stored>(batch, 0, y, x);
    if (map.stride[1] == 1) {
      for (std::int64_t p = 0; p < count; ++p) {
        for (std::int64_t c = 0; c < channels; c += kWidth) {
          store(row + p * map.stride[3] + c, load(packed + p * pitch + c) * scale, channels - c);
        }
      }
      return;
    }
    for (std::int64_t c = 0; c < channels; c += kWidth) {
      for (std::int64_t p = 0; p < count; p += kWidth) {
        Vec<Real> block[kWidth];
        unroll<kWidth>([&](auto i) {
          block[i] = load(packed + std::min(p + i, count - 1) * pitch + c) * scale;
        });
        transpose(block);
        Stored* target = row + c * channel_stride + p;
        if (c + kWidth <= channels && p + kWidth <= count) {
          unroll<kWidth>([&](auto i) {
            __builtin_prefetch(target + (i + kWidth) * channel_stride, 1, 2);
            store(target + i * channel_stride, block[i]);
          });
          continue;
        }
        for (int i = 0; i < kWidth && c + i < channels; ++i) {
          store(target + i * channel_stride, block[i], count - p);
        }
      }
    }
  });
}

// Where the pixels of a packed feature map are. Strides count elements.
struct PixelGrid {
  int height, width;
  std::int64_t batch_stride, row_stride, pixel_stride;

  static PixelGrid of(const dispatch::View<4>& map) {
    return {static_cast<int>(map.size[2]), static_cast<int>(map.size[3]), map.stride[0],
            map.stride[2], map.stride[3]};
  }
};

template <class Real>
bool has_vector_pixels(const dispatch::View<4>& map) {
  return map.stride[1] == 1 && map.size[1] % kLanes<Real> == 0;
}

// A whole packed feature map.
template <class Real>
struct PixelMap : PixelGrid {
  Real* data;

  static PixelMap allocate_like(const dispatch::View<4>& map, dispatch::Context& context) {
    const std::int64_t pixel = padded_channels<Real>(map), row = map.size[3] * pixel;
    const std::int64_t image = map.size[2] * row;
    return {{static_cast<int>(map.size[2]), static_cast<int>(map.size[3]), image, row, pixel},
            context.scratch<Real>(map.size[0] * image)};
  }

  // Uses `map` in place where it already has this form, as the levels of a pyramid do.
  static PixelMap from(const dispatch::View<4>& map, dispatch::Context& context) {
    if (element_size(map.dtype) == sizeof(Real) && has_vector_pixels<Real>(map))
      return {PixelGrid::of(map), map.at<Real>()};
    const PixelMap packed = allocate_like(map, context);
    Tasks(context, map.size[0] * packed.height, packed.row_stride).run([&](std::int64_t row, int) {
      const std::int64_t batch = row / packed.height, y = row % packed.height;
      pack_pixels(map, batch, y, 0, packed.width, packed.row(batch, y));
    });
    return packed;
  }

  Real* row(std::int64_t batch, std::int64_t y) const {
    return data + batch * batch_stride + y * row_stride;
  }
};

}  // namespace percept::cpu
