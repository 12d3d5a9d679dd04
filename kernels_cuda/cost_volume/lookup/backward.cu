// The features' gradients of the window lookup on CUDA.
//
// A block spreads the gradient of half a tile's taps back over the spans (spread.cuh), and adds the
// features to each other's sums with those weights: on tensor cores (backward_block.cuh), or pixel
// by pixel (span_backward.cuh). Stereo has a way of its own (row_backward.cuh).
#include <algorithm>
#include <utility>

#include "kernels_common/cost_volume/lookup.h"
#include "kernels_cuda/choice.h"
#include "kernels_cuda/cost_volume/lookup/backward_block.cuh"
#include "kernels_cuda/cost_volume/lookup/row_backward.cuh"

namespace percept::cuda {
namespace {

using dispatch::ceil_div;
using dispatch::lookup_backward_stub;

template <class T>
__global__ void __launch_bounds__(kTileThreads, kTileBlocksPerMultiprocessor)
    span_backward_kernel(const __grid_constant__ BackwardParams p) {
  unsigned index = blockIdx.x;
  const int look = p.looks.peel(index);
  SpanTile<T> tile(p.plan, index);
  tile.place(look, 1);
  const auto spans = tile.spans(look);
  if (spans.placements.region.is_empty()) return;
  spread_into<T>(spans);
  span_backward<T>(spans, p.sums.f1, p.sums.levels[spans.level]);
}

// Merges is whether a run may have several centres, which costs a single one about 6%.
template <class T, bool Keeps, bool FixedPoint, bool Merges>
__global__ void __launch_bounds__(kTileThreads, kTileBlocksPerMultiprocessor)
    region_backward_kernel(const __grid_constant__ RegionParams p) {
  if constexpr (kAmpere) {
    unsigned tile = blockIdx.x;
    const int look = Keeps ? 0 : p.looks.peel(tile);
    const int first_channel = p.channel_parts.peel(tile) * kBlockChannels;
    using Block = BackwardBlock<T, Keeps, FixedPoint>;
    if constexpr (Keeps) {
      Block(p, tile, first_channel).take_all_looks();
    } else if constexpr (!Merges) {
      Block(p, tile, first_channel).take_look(look, 1);
    } else {
      // Half tiles are numbered by their side, then their centre, then their place (tile.cuh).
      unsigned place = tile / 2;
      const int first = p.runs.peel(place) * p.run, count = min(p.run, p.plan.centres - first);
      tile = (place * p.plan.centres + first) * 2 + tile % 2;
#pragma unroll 1
      for (int done = 0; done < count; __syncthreads())
        done += Block(p, tile + 2 * done, first_channel).take_look(look, done == 0 ? count : 1);
    }
  }
}

// As many as let two blocks share a multiprocessor, if `taken` bytes leave room for that.
template <class Matrix>
int most_points(int taken, const DeviceTraits& device) {
  // Few regions have more, and what shared memory does not take is L1 cache. Turns of fewer would
  // spend their time on loading the pixels.
  constexpr int kUsualRegionPoints = 512, kFewestPoints = 64;
  const int shared = device.shared_bytes_for(kTileBlocksPerMultiprocessor) - taken;
  const int room =
      Matrix::shared_bytes(kFewestPoints) <= shared ? shared : device.shared_bytes - taken;
  int points = kUsualRegionPoints;
  while (Matrix::shared_bytes(points) > room) points -= 16;
  return points;
}

bool stages_weights(const LookupPlan& plan) {
  return plan.window.border || plan.sorted.slots != nullptr;
}

// The centres that a block takes: as many as leave two waves of blocks, and in all alike.
int run_of_centres(const LookupPlan& plan, std::int64_t blocks, const DeviceTraits& device) {
  if (stages_weights(plan)) return 1;
  const int centres = plan.centres;
  const int wave = kTileBlocksPerMultiprocessor * device.multiprocessors;
  const auto most =
      static_cast<int>(std::clamp<std::int64_t>(blocks / (2 * wave), 1, kMostMergedCentres));
  return ceil_div(centres, ceil_div(centres, most));
}

template <class T, bool Keeps>
void launch_regions(dispatch::LookupBackwardArgs args, const LookupPlan& plan, Gradients& gradients,
                    dispatch::Context& context) {
  const int channels = plan.vectors * kPerVector<T>,
            channel_parts = ceil_div(channels, kBlockChannels);
  const dispatch::View<4> written = Keeps ? std::exchange(args.grad_f1, {}) : dispatch::View<4>{};
  const int with_spans = RegionTile<Keeps>::shared_bytes(plan);
  const std::int64_t blocks = 2 * plan.tiles() * channel_parts * (Keeps ? 1 : plan.looks());
  const int run = run_of_centres(plan, blocks, device_traits(context));
  const int runs = ceil_div(int{plan.centres}, run);
  const int first_site = stages_weights(plan) ? with_spans
                                              : sizeof(typename RegionTile<Keeps>::Memory) +
                                                    (run > 1 ? sizeof(MergedCentres) : 0);
  const int taken = first_site + kHalfTile * sizeof(Site);
  const int points = most_points<Weights<T, Keeps>>(taken, device_traits(context));
  launch(context,
         args.deterministic ? region_backward_kernel<T, Keeps, true, !Keeps>
         : run > 1          ? region_backward_kernel<T, Keeps, false, !Keeps>
                            : region_backward_kernel<T, Keeps, false, false>,
         {run > 1 ? blocks / plan.centres * runs : blocks, kTileThreads,
          std::max(with_spans, taken + Weights<T, Keeps>::shared_bytes(points))},
         {{plan, FeatureSums::start(args, gradients, context), plan.looks()},
          stages_weights(plan),
          run,
          runs,
          first_site,
          points,
          channels,
          channel_parts,
          written,
          has_vectors_along(written, 1, 4),
          static_cast<float>(args.scale)});
}

Kernel choose_kernel(const dispatch::LookupBackwardArgs& args, const LookupPlan& plan,
                     const dispatch::Context& context) {
  const bool tensor_cores = has_tensor_cores(context, args.f1.dtype);
  const bool is_in_one_slot =
      !args.edges.query.index && args.f1.size[0] == args.position.size[0] && plan.centres == 1;
  // Tensor cores truncate, which over several looks would cost float32 its accuracy.
  const bool can_keep = tensor_cores && element_size(args.f1.dtype) == 2 && args.grad_f1 &&
                        is_in_one_slot && !stages_weights(plan);
  const bool fills_the_gpu = 2 * plan.tiles() >= device_traits(context).multiprocessors;
  return choose(args.f1.dtype, args.f1.size,
                {row_backward_for(args, context),
                 {Kernel::kLookupBackwardKept, can_keep, plan.looks() > 1 && fills_the_gpu},
                 {Kernel::kLookupBackwardRegion, tensor_cores},
                 {Kernel::kLookupBackwardSpans}});
}

void lookup_backward(const dispatch::LookupBackwardArgs& args, dispatch::Context& context) {
  const LookupPlan plan(args, args.grad, context);
  const Kernel kernel = choose_kernel(args, plan, context);
  if (kernel == Kernel::kLookupBackwardRows) return row_backward(args, plan, context);
  Gradients gradients(args.f1);
  with_stored(args.f1.dtype, [&]<class T>(T) {
    if constexpr (sizeof(T) == 2) {
      if (kernel == Kernel::kLookupBackwardKept)
        return launch_regions<T, true>(args, plan, gradients, context);
    }
    if constexpr (kSuitsTensorCores<T>) {
      if (kernel == Kernel::kLookupBackwardRegion)
        return launch_regions<T, false>(args, plan, gradients, context);
    }
    launch(context, span_backward_kernel<T>,
           {2 * plan.tiles() * plan.looks(), kTileThreads, SpanTile<T>::shared_bytes(plan)},
           {plan, FeatureSums::start(args, gradients, context), plan.looks()});
  });
  gradients.finish(context);
}

}  // namespace

PERCEPT_REGISTER_CUDA(lookup_backward_stub, lookup_backward);

}  // namespace percept::cuda
