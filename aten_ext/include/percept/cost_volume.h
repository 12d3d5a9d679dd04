// Cost volumes for optical flow and stereo. docs/cost-volumes.md defines each one.
#pragma once

#include <ATen/core/Tensor.h>
#include <percept/export.h>

#include <cstdint>
#include <string_view>

namespace percept {

// A parameter that is one number or (vertical, horizontal).
struct Pair {
  constexpr Pair(std::int64_t both) : Pair(both, both) {}
  constexpr Pair(std::int64_t vertical, std::int64_t horizontal) : values{vertical, horizontal} {}
  constexpr operator at::IntArrayRef() const { return values; }

  std::int64_t values[2];
};

// f1 [B, C, H, W], f2 [B, C, H2, W2], offset [B, 2, H, W] -> [B, 2 ry + 1, 2 rx + 1, H, W].
PERCEPT_API at::Tensor sample_cost_volume(const at::Tensor& f1, const at::Tensor& f2,
                                          const at::Tensor& offset, Pair radius = 4,
                                          std::int64_t dilation = 1,
                                          std::string_view mode = "bilinear", double scale = 1.0);

}  // namespace percept
