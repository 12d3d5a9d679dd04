// Tiles for pixels whose windows are scattered, such as tracked points and patches.
#pragma once

#include <cstdint>

#include "kernels_cuda/cost_volume/lookup/inputs.cuh"

namespace percept::cuda {

// Each tile has pixels that look at the same part of one map, whatever their edges and centres.
struct SortedTiles {
  // For each slot of each tile, an index into [E, T, H, W], or -1. A tile fills from its first
  // slot.
  const int* slots = nullptr;
  std::int64_t count = 0;
  Extent height, width;

  static constexpr std::int64_t kMostPixels = 1 << 30;

  SortedTiles() = default;
  SortedTiles(const PackedInputs& in, dispatch::Context& context);

  __device__ __forceinline__ Centre centre(unsigned pixel, const Extent& centres) const {
    const int x = width.peel(pixel), y = height.peel(pixel), index = centres.peel(pixel);
    return {static_cast<int>(pixel), index, y, x};
  }
};

// In all edges and around all centres.
inline std::int64_t pixel_count(const PackedInputs& in) {
  return in.position.size[0] * in.centres * in.f1.height * in.f1.width;
}

// On average, of the maps that are looked at.
inline std::int64_t pixels_per_map(const PackedInputs& in) {
  return pixel_count(in) /
         std::max<std::int64_t>(std::min(in.position.size[0], in.edges.map.images), 1);
}

}  // namespace percept::cuda
