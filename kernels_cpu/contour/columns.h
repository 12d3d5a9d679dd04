// A row of a block of vectors, in registers.
#pragma once

#include <algorithm>

#include "kernels_cpu/storage.h"

namespace percept::cpu {

// Calls body(column) for each vector of a row. The last may overlap the one before it.
template <class Body>
PERCEPT_INLINE void for_each_vector(int width, const Body& body) {
  for (int next = 0; next < width; next += kLanes<float>)
    body(std::min(next, width - kLanes<float>));
}

inline constexpr auto kLoadVector = [](const float* source) { return load(source); };

}  // namespace percept::cpu
