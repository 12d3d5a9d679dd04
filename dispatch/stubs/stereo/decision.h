// From each pixel's cheapest disparity to the matcher's result: a left-right check, a vote of the
// neighbours that also gives the fraction, and values for the pixels that failed.
#pragma once

#include <algorithm>
#include <cstdint>

#include "dispatch/stubs/stereo/features.h"

namespace percept::dispatch {

// The least claim is that of the least sum, and then of the least index among the disparities.
PERCEPT_HOST_DEVICE inline std::uint32_t claim_of(std::uint32_t sum, int index) {
  return sum << kDisparityBits | index;
}
PERCEPT_HOST_DEVICE inline int index_of(std::uint32_t claim) {
  return static_cast<int>(claim % kMaxDisparities);
}

// Whether a pixel of the right image can be claimed. Nearer the edge, its census is partly padding.
PERCEPT_HOST_DEVICE inline bool is_claimable(int column, int width) {
  return column >= kCensusColumns && column < width - kCensusColumns;
}

// What a pixel tells its neighbours: that the best match lies at index + lean / weight.
struct Ballot {
  static constexpr std::int16_t kSpoilt = -2;  // near no index

  // The tip of a V through three costs. The paths' sums would pull it towards a whole number.
  PERCEPT_HOST_DEVICE static Ballot of(const std::uint8_t* costs, int index, int depth) {
    int lean = 0, weight = 1;
    if (index > 0 && index < depth - 1) {
      const int below = costs[index - 1], above = costs[index + 1];
      lean = below - above, weight += 2 * std::max(std::max(below, above) - costs[index], 0);
    }
    return {static_cast<std::int16_t>(index), static_cast<std::int16_t>(lean),
            static_cast<std::int16_t>(weight)};
  }

  std::int16_t index, lean, weight;
};

// The left-right check: of all pixels that chose this one's match, the best chose alike.
PERCEPT_HOST_DEVICE inline bool is_upheld(const std::uint32_t* claims, int column, int width,
                                          int index) {
  return is_claimable(column, width) &&
         static_cast<unsigned>(index_of(claims[column]) - index + 1) < 3;
}

// Of the 5 x 5 ballots around a pixel, with the edge repeated, those within 1 of its own index.
struct Vote {
  static constexpr int kReach = 2;

  PERCEPT_HOST_DEVICE void add(std::int16_t own, Ballot ballot) {
    const auto distance = static_cast<std::int16_t>(ballot.index - own);
    const auto mask = static_cast<std::int16_t>(-(static_cast<std::uint16_t>(distance + 1) < 3));
    count = static_cast<std::int16_t>(count - mask);
    lean = static_cast<std::int16_t>(lean + (mask & (distance * ballot.weight + ballot.lean)));
    weight = static_cast<std::int16_t>(weight + (mask & ballot.weight));
  }

  // A match that few neighbours share is usually luck.
  PERCEPT_HOST_DEVICE bool is_carried() const { return count >= 17; }

  PERCEPT_HOST_DEVICE float disparity(int own, int lowest, int depth) const {
    const int low = own > 0 ? -weight : 0, high = own < depth - 1 ? weight : 0;
    const auto bounded = static_cast<float>(std::min(std::max<int>(lean, low), high));
    return static_cast<float>(lowest + own) +
           bounded / static_cast<float>(std::max<int>(weight, 1));
  }

  std::int16_t count = 0, lean = 0, weight = 0;
};

// A failed pixel takes the farther of the nearest valid ones in its row, since what is occluded is
// background. Either is kNever if there is none.
PERCEPT_HOST_DEVICE inline float filling(float before, float after, float own) {
  const float farther = std::min(before, after);
  return farther < kNever<float> ? farther : own;
}

// And then the median of those of nine rows, two apart, which removes streaks. at(dy) gives them.
template <class At>
PERCEPT_HOST_DEVICE float smoothed_filling(const At& at) {
  const auto middle = [](float a, float b, float c) {
    return std::max(std::min(a, b), std::min(std::max(a, b), c));
  };
  float low = -kNever<float>, high = kNever<float>, middles[3];
  for (int i = 0; i < 3; ++i) {
    const float a = at(6 * i - 8), b = at(6 * i - 6), c = at(6 * i - 4);
    low = std::max(low, std::min(std::min(a, b), c));
    high = std::min(high, std::max(std::max(a, b), c));
    middles[i] = middle(a, b, c);
  }
  return middle(low, middle(middles[0], middles[1], middles[2]), high);
}

}  // namespace percept::dispatch
