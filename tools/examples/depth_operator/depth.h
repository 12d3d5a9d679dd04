// depth = min(focal_baseline / disparity, max_depth), for dense float32 memory.
#pragma once

#include <percept/dispatch/stub.h>

struct DepthArgs {
  const float* disparity;
  float* depth;
  std::int64_t count;
  float focal_baseline, min_disparity;

  PERCEPT_HOST_DEVICE float operator()(float pixels) const {
    return focal_baseline / (pixels < min_disparity ? min_disparity : pixels);
  }
};

PERCEPT_DECLARE_STUB(depth_stub, DepthArgs);
