// The stereo matcher: features.h gives the costs, semi_global.h sums them strip by strip
// (strips.h), and decision.h turns the sums into disparities. All but a last division is in
// integers.
#pragma once

#include <cstdint>

#include "dispatch/stub.h"
#include "dispatch/view.h"

namespace percept::dispatch {

struct StereoMatchArgs {
  View<4> left, right;  // [B, 1 or 3, H, W], contiguous, both of uint8 or of float32
  int lowest, depth;    // the first disparity, and their number
  int paths;
  bool fill;
  float* disparity;  // [B, H, W]
  std::uint8_t* valid;
  std::int64_t strip_bytes =
      1 << 30;  // for the volumes of a strip, unless it would be too low to pay
};

PERCEPT_DECLARE_STUB(stereo_match_stub, StereoMatchArgs);

}  // namespace percept::dispatch
