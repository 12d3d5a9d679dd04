// Deformable attention. docs/deformable-attention.md defines it.
#pragma once

#include <ATen/core/Tensor.h>
#include <percept/export.h>
#include <percept/ops/deformable.h>

#include <array>
#include <cstdint>

namespace percept {

// value [B, S, G, D], locations [B, Q, G, L, K, 2] and weights [B, Q, G, L, K] -> [B, Q, G D]. With
// `points`, a count for each level, the axes L and K are one. `sizes` is [L, 2] as (H, W), on the
// CPU or the value's device.
PERCEPT_API at::Tensor deformable_attention(
    const at::Tensor& value, const at::Tensor& sizes, const at::Tensor& locations,
    const at::Tensor& weights, at::OptionalIntArrayRef points = std::nullopt,
    bool softmax = ops::deformable_attention::Params{}.softmax);

// The same with a list of (H, W).
PERCEPT_API at::Tensor deformable_attention(
    const at::Tensor& value, at::ArrayRef<std::array<std::int64_t, 2>> sizes,
    const at::Tensor& locations, const at::Tensor& weights,
    at::OptionalIntArrayRef points = std::nullopt,
    bool softmax = ops::deformable_attention::Params{}.softmax);

}  // namespace percept
