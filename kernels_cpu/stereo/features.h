// An image's features as five planes of bytes, and from two images' a row of matching costs.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "dispatch/stubs/stereo/features.h"
#include "kernels_cpu/stereo/lanes.h"
#include "kernels_cpu/tasks.h"

namespace percept::cpu {

class Features {
 public:
  static constexpr int kCensusPlanes = dispatch::kCensusBits / 8, kPlanes = kCensusPlanes + 1;

  Features(dispatch::Context& context, int height, int width)
      : height_(height),
        width_(width),
        plane_(std::int64_t{height} * width),
        planes_(context.scratch<std::uint8_t>(kPlanes * plane_ + width + 1)),
        greys_(context.scratch<std::int16_t>(height * grey_pitch())) {
    std::fill_n(planes_ + kPlanes * plane_, width + 1, 0);
  }

  // It can be read from a row and a pixel before the image to as far after it.
  const std::uint8_t* brightness() const { return row(kCensusPlanes, 0); }

  // `rows` has a task for each.
  template <class Pixel>
  void describe(Tasks& rows, const Pixel* image, std::int64_t channel_step) {
    const dispatch::Exposure exposure = measure(image, channel_step);
    rows.run([&](std::int64_t y, int) { expose(image + y * width_, channel_step, exposure, y); });
    rows.run([&](std::int64_t y, int) { take_census(static_cast<int>(y)); });
  }

  // costs[x, d] for the disparities from `lowest` on. `mirror` has room for kPlanes (W + pitch).
  void compare(const Features& right, int y, int lowest, int depth, std::int64_t pitch,
               std::uint8_t* mirror, std::uint8_t* costs) const {
    // Back to front, so that a pixel's candidates follow each other in the order of disparity.
    const int width = width_, length = width + static_cast<int>(pitch), last = width - 1 - lowest;
    const int begin = std::clamp(last - width + 1, 0, length),
              end = std::clamp(last + 1, 0, length);
    const std::uint8_t* own[kPlanes];
    for (int plane = 0; plane < kPlanes; ++plane) {
      const std::uint8_t* source = right.row(plane, y);
      std::uint8_t* target = mirror + std::int64_t{plane} * length;
      std::fill(target, target + begin, source[width - 1]);
      for (int i = begin; i < end; ++i) target[i] = source[last - i];
      std::fill(target + end, target + length, source[0]);
      own[plane] = row(plane, y);
    }
    Bytes padding{};
    for (int d = depth; d < pitch; ++d) padding[d % kByteLanes] = dispatch::kNever<std::uint8_t>;

    for (int x = 0; x < width; ++x, costs += pitch) {
      Bytes mine[kPlanes], cost{};
      unroll<kPlanes>([&](auto plane) { mine[plane] = splat(own[plane][x]); });
      for (std::int64_t d = 0; d < pitch; d += kByteLanes) {
        const auto theirs = [&](std::int64_t plane) {
          return load_bytes(mirror + plane * length + width - 1 - x + d);
        };
        const Bytes a = mine[kCensusPlanes], b = theirs(kCensusPlanes);
        cost = lesser<Bytes>((a < b ? b : a) - lesser(a, b),
                             splat<std::uint8_t>(dispatch::kMostBrightnessCost));
        unroll<kCensusPlanes>([&](auto plane) { cost += count_bits(mine[plane] ^ theirs(plane)); });
        store_lanes(costs + d, cost);
      }
      store_lanes(costs + pitch - kByteLanes, cost < padding ? padding : cost);
    }
  }

 private:
  std::int64_t grey_pitch() const { return width_ + 2 * dispatch::kCensusColumns; }
  std::int16_t* grey_row(std::int64_t y) const {
    return greys_ + y * grey_pitch() + dispatch::kCensusColumns;
  }
  std::uint8_t* row(int plane, std::int64_t y) const {
    return planes_ + plane * plane_ + y * width_;
  }

  template <class Pixel>
  dispatch::Exposure measure(const Pixel* image, std::int64_t channel_step) const {
    using dispatch::Exposure;
    int lumas[Exposure::kSamples];
    std::int64_t sum = 0, distances = 0;
    for (int i = 0; i < Exposure::kSamples; ++i) {
      sum += lumas[i] =
          dispatch::luma_of(image + Exposure::sample(i, height_, width_), channel_step);
    }
    const int mean = Exposure::mean_of(sum);
    for (const int luma : lumas) distances += std::abs(luma - mean);
    return Exposure::of(mean, distances);
  }

  template <class Pixel>
  void expose(const Pixel* pixels, std::int64_t channel_step, dispatch::Exposure exposure,
              std::int64_t y) {
    const int width = width_;
    std::int16_t* __restrict grey = grey_row(y);
    std::uint8_t* __restrict brightness = row(kCensusPlanes, y);
    for (int x = 0; x < width; ++x)
      grey[x] = exposure.grey(dispatch::luma_of(pixels + x, channel_step));
    for (int x = 0; x < width; ++x) brightness[x] = dispatch::brightness_of(grey[x]);
    std::fill(grey - dispatch::kCensusColumns, grey, grey[0]);
    std::fill_n(grey + width, dispatch::kCensusColumns, grey[width - 1]);
  }

  void take_census(int y) {
    const int width = width_;
    const std::int16_t* centre = grey_row(y);
    for (int plane = 0; plane < kCensusPlanes; ++plane) {
      const std::int16_t* neighbours[8];
      for (int bit = 0; bit < 8; ++bit) {
        const auto [dy, dx] = dispatch::census_neighbour(8 * plane + bit);
        neighbours[bit] = grey_row(std::clamp(y + dy, 0, height_ - 1)) + dx;
      }
      std::uint8_t* __restrict census = row(plane, y);
      PERCEPT_INDEPENDENT_ITERATIONS
      for (int x = 0; x < width; ++x) {
        const auto dark = static_cast<std::int16_t>(centre[x] - dispatch::kGreyNoise);
        std::int16_t bits = 0;
        unroll<8>([&](auto bit) {
          bits = static_cast<std::int16_t>(2 * bits + (neighbours[bit][x] < dark));
        });
        census[x] = static_cast<std::uint8_t>(bits);
      }
    }
  }

  int height_, width_;
  std::int64_t plane_;
  std::uint8_t* planes_;
  std::int16_t* greys_;  // with the edge repeated to either side
};

}  // namespace percept::cpu
