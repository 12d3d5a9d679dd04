// The dot products of a tile's pixels with the points of their spans, which the lookup and its
// positions' gradient both start from. Only the block knows how far apart its spans lie, so it
// decides between region_dots.cuh and span_dots.cuh.
#pragma once

#include <type_traits>

#include "kernels_cuda/choice.h"
#include "kernels_cuda/cost_volume/lookup/border.cuh"
#include "kernels_cuda/cost_volume/lookup/region_dots.cuh"
#include "kernels_cuda/cost_volume/lookup/span_dots.cuh"

namespace percept::cuda {

// Calls body(std::type_identity<Stream>, shared bytes) with what `kernel` is compiled for and
// needs. Without tensor cores no stream runs, so either will do.
template <class T, class Body>
void with_stream(Kernel kernel, const LookupPlan& plan, const Body& body) {
  const int spans = Spans<RealOf<T>>::shared_bytes(plan);
  if constexpr (kSuitsTensorCores<T>) {
    if (kernel == Kernel::kLookupNarrow) {
      return body(std::type_identity<NarrowStream>{}, spans + NarrowStream::kBytes);
    }
  }
  body(std::type_identity<WideStream>{},
       spans + (kernel == Kernel::kLookupWide ? WideStream::kBytes : 0));
}

// Places the tile and fills the spans; points outside the level give 0, or its border's. Ends with
// a barrier.
template <class T, class Stream, class Real>
__device__ __forceinline__ void tile_dots(const LookupPlan& plan, const Tile& tile,
                                          const Spans<Real>& spans) {
  spans.clear();
  const Region region = tile.place(plan, spans.placements);
  if (region.width == 0 || plan.vectors == 0) return;
  bool on_tensor_cores = false;
  if constexpr (kAmpere && kSuitsTensorCores<T>) {
    on_tensor_cores = plan.tensor_cores && tile.spans_overlap(region);
    if (on_tensor_cores) region_dots<T, Stream>(plan, tile, region, spans);
  }
  if (!on_tensor_cores) span_dots<T>(plan, tile, region, spans);
  __syncthreads();
  if (plan.window.border) SpanBorder(plan, tile, spans).repeat();
}

}  // namespace percept::cuda
