// The stages that are fixed filters. They take and give float32, and check nothing.
#pragma once

#include <ATen/core/Tensor.h>

namespace percept::aten {

inline constexpr int kColourBins = 25;

// [3, H, W] in [0, 1] -> the bins of L, a and b, as int32.
at::Tensor lab_bins(const at::Tensor& rgb);

// [3, H, W] -> [34, H, W].
at::Tensor texton_responses(const at::Tensor& rgb);

// sPb: [n, H, W] and their eigenvalues [n] -> [8, H, W].
at::Tensor spectral_gradients(const at::Tensor& vectors, const at::Tensor& values);

}  // namespace percept::aten
