// The settings of a window of taps.
#pragma once

#include <cstdint>

namespace percept::ops {

enum class Padding : std::uint8_t {
  kZeros,
  kBorder,  // each tap is clamped into the image
};

// Of a window's taps in the result: which axis varies slowest.
enum class Order : std::uint8_t { kYX, kXY };

}  // namespace percept::ops
