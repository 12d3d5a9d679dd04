// The features' gradients of the window lookup on CUDA.
//
// A block spreads the gradient of its tile's taps (tile.cuh) back over the spans, and adds the
// features to each other's sums with those weights: on tensor cores (region_backward.cuh), or pixel
// by pixel where the spans lie apart (span_backward.cuh).
#include <algorithm>
#include <bit>
#include <utility>

#include "dispatch/stubs/cost_volume/lookup.h"
#include "kernels_cuda/cost_volume/lookup/choose.cuh"
#include "kernels_cuda/cost_volume/lookup/region_backward.cuh"
#include "kernels_cuda/cost_volume/lookup/span_backward.cuh"
#include "kernels_cuda/sums/gradients.cuh"
#include "kernels_cuda/sums/magnitudes.cuh"

namespace percept::cuda {
namespace {

using dispatch::lookup_backward_stub;

template <class T>
__global__ void __launch_bounds__(kTileThreads, kTileBlocksPerMultiprocessor)
    lookup_backward_kernel(const __grid_constant__ BackwardParams p) {
  const Tile tile(p.plan, blockIdx.x);
  const Spans<RealOf<T>> spans(p.plan);
  const Region region = tile.place(p.plan, spans.placements);
  if (region.width == 0) return;
  if constexpr (kAmpere && kSuitsTensorCores<T>) {
    if (p.plan.tensor_cores && tile.spans_overlap(region)) {
#pragma unroll 1
      for (int first = 0; first < region.points(); first += p.most_points) {
        RegionBackward<T>(p, tile, region, spans.placements, first).run();
      }
      return;
    }
  }
  span_backward<T>(p, tile, spans);
}

int log2_of(std::int64_t count) { return std::bit_width(static_cast<std::uint64_t>(count)); }

// The weights that one tap gives its points add up to at most 1, and so do those that one pixel
// gives a point. So a pixel's sum has a term per tap, and a point's a term per pixel.
std::pair<SumBound, SumBound> bound_sums(const dispatch::LookupBackwardArgs& args,
                                         dispatch::Context& context) {
  const std::int64_t images = args.f1.size[0];
  const Magnitudes grad(images, context), pixels(images, context), points(images, context);
  grad.include(args.grad, context);
  pixels.include(args.f1, context);
  for (int l = 0; l < args.level_count; ++l) points.include(args.levels[l], context);
  const std::int64_t* size = args.grad.size;
  return {{{grad.get(), points.get()}, log2_of(size[1] * size[2] * size[3])},
          {{grad.get(), pixels.get()}, log2_of(size[4] * size[5])}};
}

// Few regions have more, and what shared memory does not take is L1 cache.
constexpr int kUsualRegionPoints = 512;

// As many as let two blocks share a multiprocessor.
template <class T>
int most_points(const dispatch::Context& context) {
  const int room = device_traits(context).shared_bytes_for(kTileBlocksPerMultiprocessor);
  int points = kUsualRegionPoints;
  while (RegionBackward<T>::shared_bytes(points) > room) points -= 16;
  return points;
}

void lookup_backward(const dispatch::LookupBackwardArgs& args, dispatch::Context& context) {
  const auto [of_pixels, of_points] =
      args.deterministic ? bound_sums(args, context) : std::pair<SumBound, SumBound>{};
  const int slabs = dispatch::ceil_div(static_cast<int>(args.f1.size[1]), kSlab);
  BackwardParams params{LookupPlan(args, context),
                        args.grad,
                        {},
                        {},
                        0,
                        slabs,
                        std::max(kTileWarps / (2 * slabs), 1)};
  params.plan.tensor_cores =
      choose_backward_kernel(args.f1, context) == Kernel::kLookupBackwardRegion;
  Gradients gradients(args.f1);
  gradients.include(args.grad_f1, args.scale, of_pixels);
  for (int l = 0; l < args.level_count; ++l) {
    gradients.include(args.grad_levels[l], args.scale, of_points);
  }
  gradients.start(context);
  params.f1 = gradients[0];
  for (int l = 0; l < args.level_count; ++l) params.levels[l] = gradients[1 + l];

  with_stored(args.f1.dtype, [&]<class T>(T) {
    int shared_bytes = Spans<RealOf<T>>::shared_bytes(params.plan);
    if (params.plan.tensor_cores) {
      params.most_points = most_points<T>(context);
      shared_bytes = std::max(shared_bytes, RegionBackward<T>::shared_bytes(params.most_points));
    }
    launch(context, lookup_backward_kernel<T>,
           {params.plan.tiles() * params.plan.blocks_per_tile(), kTileThreads, shared_bytes},
           params);
  });
  gradients.finish(context);
}

}  // namespace

PERCEPT_REGISTER_CUDA(lookup_backward_stub, lookup_backward);

}  // namespace percept::cuda
