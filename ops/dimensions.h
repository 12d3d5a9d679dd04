// The order in which elementwise kernels walk their views.
#pragma once

#include <percept/ops/views.h>

#include <span>

namespace percept::ops {

// From the widest stride to the narrowest. Dimensions of size 1 come first.
std::array<int, 6> memory_order(const View<6>& view);

// Puts the dimensions of all views in the memory order of the first, whose shape they are given,
// and merges those that all step through alike. Dimensions of size 1 get the stride 0.
void merge_dimensions(std::span<View<6>> views);

}  // namespace percept::ops
