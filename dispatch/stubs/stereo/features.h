// What the matcher compares: the census of a pixel's neighbours, and its brightness. Both are taken
// relative to the image's own mean and contrast, so that exposure does not matter.
#pragma once

#include <algorithm>
#include <cstdint>

#include "dispatch/stubs/stereo/semi_global.h"

namespace percept::dispatch {

PERCEPT_HOST_DEVICE inline int level_of(std::uint8_t value) { return 257 * value; }

// 1 is 65,535. Values far outside [0, 1] saturate, and NaN counts as the darkest.
PERCEPT_HOST_DEVICE inline int level_of(float value) {
  const float bounded = value > -16.F ? value < 16.F ? value : 16.F : -16.F;
  return (static_cast<int>(bounded * 131070.F) + 1) >> 1;
}

// `plane` is the distance between the channels, or 0 if there is one.
template <class Pixel>
PERCEPT_HOST_DEVICE int luma_of(const Pixel* pixel, std::int64_t plane) {
  return (77 * level_of(pixel[0]) + 150 * level_of(pixel[plane]) +
          29 * level_of(pixel[2 * plane])) >>
         8;
}

// From the mean of a sample of the lumas, and their mean distance from it.
struct Exposure {
  static constexpr int kSampleBits = 13, kSamples = 1 << kSampleBits;

  // Spread by the golden ratio, which no pattern in the image keeps step with.
  PERCEPT_HOST_DEVICE static int sample(int index, int height, int width) {
    const std::uint64_t fraction = static_cast<std::uint32_t>(index) * 2654435769U;
    return (index * height >> kSampleBits) * width + static_cast<int>(fraction * width >> 32);
  }

  PERCEPT_HOST_DEVICE static int mean_of(std::int64_t sum) {
    return static_cast<int>(sum >> kSampleBits);
  }

  // A luma at the mean distance from the mean has a grey of 1,600.
  PERCEPT_HOST_DEVICE static Exposure of(int mean, std::int64_t distances) {
    return {mean, 1600.F / static_cast<float>(std::max(mean_of(distances), 16))};
  }

  PERCEPT_HOST_DEVICE std::int16_t grey(int luma) const {
    const int scaled = static_cast<int>(static_cast<float>(luma - mean) * gain);
    return static_cast<std::int16_t>(std::min(std::max(scaled, -32000), 32000));
  }

  int mean;
  float gain;
};

PERCEPT_HOST_DEVICE inline std::uint8_t brightness_of(std::int16_t grey) {
  return static_cast<std::uint8_t>(std::min(std::max((grey >> 6) + 128, 0), 255));
}

// The census has a bit for every other pixel of a 7 x 9 window: whether it is darker than the
// centre by more than noise. Without that margin, a plain surface would have random bits.
inline constexpr int kCensusBits = 32, kCensusRows = 3, kCensusColumns = 4;
inline constexpr int kGreyNoise = 52;

PERCEPT_HOST_DEVICE constexpr Way census_neighbour(int bit) {
  constexpr int kSide = 2 * kCensusColumns + 1;
  return {2 * bit / kSide - kCensusRows, 2 * bit % kSide - kCensusColumns};
}

// A match costs the bits that differ, and the difference in brightness up to this. Beyond the right
// image's edge, its last column is repeated.
inline constexpr int kMostBrightnessCost = 6;

inline constexpr int kSlantPenalty = 14, kMostJumpPenalty = 85;

// Depth edges tend to lie on image edges, so a jump is cheaper there.
PERCEPT_HOST_DEVICE inline int jump_penalty(int brightness, int before) {
  const int edge = brightness > before ? brightness - before : before - brightness;
  return std::max(kMostJumpPenalty - 5 * edge, 24);
}

static_assert(3 * kMostJumpPenalty <= 255, "three excesses share a byte");
static_assert(kCensusBits + kMostBrightnessCost + kMostJumpPenalty < kNever<std::uint8_t>);
static_assert(kNever<std::uint8_t> + kMostJumpPenalty + kSlantPenalty <= 255);

}  // namespace percept::dispatch
