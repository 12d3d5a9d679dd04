// The features' gradients of the window lookup on CUDA.
//
// A block spreads the gradient of its tile's taps (tile.cuh) back over the spans, and adds the
// features to each other's sums with those weights: on tensor cores (region_backward.cuh), or pixel
// by pixel where the spans lie apart (span_backward.cuh).
#include <algorithm>

#include "dispatch/stubs/cost_volume/lookup.h"
#include "kernels_cuda/cost_volume/lookup/choose.cuh"
#include "kernels_cuda/cost_volume/lookup/region_backward.cuh"
#include "kernels_cuda/cost_volume/lookup/span_backward.cuh"
#include "kernels_cuda/sums/gradients.cuh"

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
  constexpr bool kHasCode = kAmpere && kSuitsTensorCores<T>;
  const bool on_tensor_cores = kHasCode && p.plan.tensor_cores && tile.spans_overlap(region);
  if (p.stages_weights || !on_tensor_cores) spread_into<T>(spans, p.plan, tile);
  if (!on_tensor_cores) return span_backward<T>(p, tile, region, spans);
  if constexpr (kHasCode) {
#pragma unroll 1
    for (int first = 0; first < region.points(); first += p.most_points) {
      RegionBackward<T>(p, tile, region, spans, first).run();
    }
  }
}

// Few regions have more, and what shared memory does not take is L1 cache. Turns of fewer would
// spend their time on the pixels' sums.
constexpr int kUsualRegionPoints = 512, kFewestPoints = 64;

// As many as let two blocks share a multiprocessor, if `taken` bytes leave room for that.
template <class T>
int most_points(int taken, const DeviceTraits& device) {
  const int shared = device.shared_bytes_for(kTileBlocksPerMultiprocessor) - taken;
  const int room = RegionBackward<T>::shared_bytes(kFewestPoints) <= shared
                       ? shared
                       : device.shared_bytes - taken;
  int points = kUsualRegionPoints;
  while (RegionBackward<T>::shared_bytes(points) > room) points -= 16;
  return points;
}

void lookup_backward(const dispatch::LookupBackwardArgs& args, dispatch::Context& context) {
  LookupPlan plan(args, args.grad, context);
  plan.tensor_cores = choose_backward_kernel(args.f1, context) == Kernel::kLookupBackwardRegion;
  const int slabs = dispatch::ceil_div(static_cast<int>(args.f1.size[1]), kSlab);
  Gradients gradients(args.f1);
  BackwardParams params{plan,
                        FeatureSums::start(args, gradients, context),
                        args.window.border || plan.sorted.slots != nullptr,
                        0,
                        slabs,
                        std::max(kTileWarps / (2 * slabs), 1)};
  with_stored(args.f1.dtype, [&]<class T>(T) {
    int bytes = Spans<RealOf<T>>::shared_bytes(plan);
    if (plan.tensor_cores) {
      const int taken = params.stages_weights ? bytes : int{sizeof(Placements<float>)};
      params.most_points = most_points<T>(taken, device_traits(context));
      bytes = std::max(bytes, taken + RegionBackward<T>::shared_bytes(params.most_points));
    }
    launch(context, lookup_backward_kernel<T>,
           {plan.tiles() * plan.blocks_per_tile(), kTileThreads, bytes}, params);
  });
  gradients.finish(context);
}

}  // namespace

PERCEPT_REGISTER_CUDA(lookup_backward_stub, lookup_backward);

}  // namespace percept::cuda
