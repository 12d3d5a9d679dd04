// The private operator under correlation and groupwise_cost_volume.
#pragma once

#include <ATen/core/Tensor.h>

namespace percept::aten {

// [B, count y, count x, H, W]: the dot products of f1 with f2 shifted by first + index * step along
// each axis, and 0 where that leaves the image. A step may be negative. With `mean`, they are
// divided by the number of channels.
at::Tensor shifted_products(const at::Tensor& f1, const at::Tensor& f2, at::IntArrayRef first,
                            at::IntArrayRef step, at::IntArrayRef count, double scale, bool mean);

}  // namespace percept::aten
