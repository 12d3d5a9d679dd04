// Stereo matching. docs/stereo.md defines each operator.
#pragma once

#include <ATen/core/Tensor.h>
#include <percept/export.h>

#include <cstdint>
#include <tuple>

namespace percept {

// left and right [B, 1 or 3, H, W], uint8 or floating in [0, 1] -> disparity and valid, [B, H, W].
PERCEPT_API std::tuple<at::Tensor, at::Tensor> stereo_match(
    const at::Tensor& left, const at::Tensor& right, std::int64_t max_disparity,
    std::int64_t min_disparity = 0, std::int64_t paths = 8, bool fill = true);

// cost [B, D, H, W] -> the sum of its cheapest paths, in the same shape.
PERCEPT_API at::Tensor semi_global(const at::Tensor& cost, double p1, double p2,
                                   std::int64_t paths = 8);

}  // namespace percept
