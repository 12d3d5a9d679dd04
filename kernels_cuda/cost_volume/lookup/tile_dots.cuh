// The dot products of a tile's pixels with the points of their spans, which the lookup and its
// positions' gradient both start from.
//
// The classes call use(spans) for each look from `first` to `end`, between barriers. Points outside
// the level give 0, or its border's.
#pragma once

#include "kernels_cuda/choice.h"
#include "kernels_cuda/cost_volume/lookup/border.cuh"
#include "kernels_cuda/cost_volume/lookup/group_dots.cuh"
#include "kernels_cuda/cost_volume/lookup/region_dots.cuh"
#include "kernels_cuda/cost_volume/lookup/span_dots.cuh"

namespace percept::cuda {

template <class Real, int Pixels, class Use>
__device__ __forceinline__ void hand_over(const Spans<Real, Pixels>& spans, const Use& use) {
  __syncthreads();
  if (spans.plan.window.border && spans.placements.is_cut) SpanBorder(spans).repeat();
  use(spans);
  __syncthreads();
}

// Stream is void without tensor cores. With them, only the block knows how far apart its spans lie.
template <class T, class Stream = void>
struct DotsByHalfTiles {
  static constexpr int kPixels = kHalfTile;
  using Tile = SpanTile<T>;

  static int shared_bytes(const LookupPlan& plan) {
    if constexpr (std::is_void_v<Stream>)
      return Tile::shared_bytes(plan);
    else
      return Tile::shared_bytes(plan) + Stream::kBytes;
  }

  // How many share a multiprocessor; 0 if not even one fits.
  static int resident_blocks(const LookupPlan& plan, const DeviceTraits& device) {
    int blocks = kTileBlocksPerMultiprocessor;
    while (blocks > 0 && shared_bytes(plan) > device.shared_bytes_for(blocks)) --blocks;
    return blocks;
  }

  template <class Use>
  __device__ __forceinline__ void run(const LookupPlan&, Tile& tile, int first, int end,
                                      const Use& use) const {
#pragma unroll 1
    for (int look = first; look < end; ++look) {
      tile.place(look, 1);
      const auto spans = tile.spans(look);
      bool overlap = false;
      if constexpr (kAmpere && !std::is_void_v<Stream>) {
        overlap = spans.placements.region.has_at_most(kMostSpansPerRegion * spans.span_points());
        if (overlap && spans.placements.is_cut) spans.clear();
        if (overlap) region_dots<Stream>(spans);
      }
      if (!overlap) span_dots<T>(spans);
      hand_over(spans, use);
    }
  }
};

template <class T, int Lines>
struct DotsByGroups {
  static constexpr int kPixels = kTilePixels;
  using Tile = GroupTile;

  Stages stages;

  int shared_bytes(const LookupPlan&) const { return stages.shared_bytes(); }

  template <class Use>
  __device__ __forceinline__ void run(const LookupPlan& plan, Tile& tile, int first, int end,
                                      const Use& use) const {
    if constexpr (kAmpere) {
#pragma unroll 1
      for (; first < end; first += kLooksAtOnce) {
        const int last = min(first + kLooksAtOnce, end);
        tile.place(first, last - first);
        RegionStream<Lines> stream(plan, stages, tile, last - first);
        GroupDots<T, Lines> dots;
#pragma unroll 1
        for (int look = first; look < last; ++look) {
          const auto spans = tile.spans(look);
          if (spans.placements.is_cut) spans.clear(), __syncthreads();
#pragma unroll 1
          for (int vector = 0;
               vector<(Lines > 0 ? 1 : plan.vectors); vector += Lines> 0 ? 1 : stages.vectors()) {
            dots.hold(plan, spans.slots, vector);
            walk(spans, stream, stages, vector, dots);
            __syncwarp();
          }
          hand_over(spans, use);
        }
      }
    }
  }
};

using NarrowDots = DotsByHalfTiles<float, NarrowStream>;
using WideDots = DotsByHalfTiles<float, WideStream>;

// Among the classes above, and a kernel of the caller's own.
inline Kernel choose_dots(const LookupPlan& plan, const dispatch::View<4>& f1,
                          const dispatch::Context& context,
                          Candidate own = {Kernel::kLookupWarpgroups, false}) {
  const DeviceTraits& device = device_traits(context);
  const Stages stages(plan, device);
  const bool tensor_cores = has_tensor_cores(context, f1.dtype) && plan.vectors > 0;
  const bool splits = tensor_cores && f1.dtype == dispatch::DType::kFloat32;
  const int narrow = NarrowDots::resident_blocks(plan, device),
            wide = WideDots::resident_blocks(plan, device);
  return choose(f1.dtype, f1.size,
                {own,
                 {Kernel::kLookupGroups, tensor_cores && !splits && stages.points > 0},
                 {Kernel::kLookupNarrow, splits && narrow > 0, narrow > wide},
                 {Kernel::kLookupWide, splits && wide > 0},
                 {Kernel::kLookupSpans}});
}

// Calls body(T{}, dots) with the storage type and the class that was chosen.
template <class Body>
void with_dots(Kernel kernel, const LookupPlan& plan, dispatch::DType dtype,
               const dispatch::Context& context, const Body& body) {
  const Stages stages(plan, device_traits(context));
  if (kernel == Kernel::kLookupNarrow) return body(float{}, NarrowDots{});
  if (kernel == Kernel::kLookupWide) return body(float{}, WideDots{});
  with_stored(dtype, [&]<class T>(T) {
    if constexpr (sizeof(T) == 2) {
      if (kernel == Kernel::kLookupGroups) {  // with code of their own for 256 and 128 channels
        if (plan.vectors == 4 * kLineVectors) return body(T{}, DotsByGroups<T, 4>{stages});
        if (plan.vectors == 2 * kLineVectors) return body(T{}, DotsByGroups<T, 2>{stages});
        return body(T{}, DotsByGroups<T, 0>{stages});
      }
    }
    body(T{}, DotsByHalfTiles<T>{});
  });
}

}  // namespace percept::cuda
