#include "kernels_cuda/cost_volume/lookup/choose.cuh"

#include "kernels_cuda/cost_volume/lookup/chunk_stream.cuh"
#include "kernels_cuda/tensor_core.cuh"

namespace percept::cuda {
namespace {

// How many blocks share a multiprocessor; 0 if not even one fits.
template <class Stream>
int resident_blocks(const LookupPlan& plan, const DeviceTraits& device) {
  const int bytes = Spans<float>::shared_bytes(plan) + Stream::kBytes;
  int blocks = kTileBlocksPerMultiprocessor;
  while (blocks > 0 && bytes > device.shared_bytes_for(blocks)) --blocks;
  return blocks;
}

}  // namespace

// Neighbours in a list of points look anywhere, and a patch alone leaves most of a tile empty.
Kernel choose_tiles(const PackedInputs& in, const dispatch::View<4>& f1) {
  const bool is_list = f1.size[2] == 1 || f1.size[3] == 1 || f1.size[2] * f1.size[3] < kTilePixels;
  const bool suits = in.window.anchor == dispatch::Anchor::kFlow && is_list &&
                     pixels_per_map(in) >= 2 * kTilePixels;
  const bool fits = std::max(pixel_count(in), in.edges.map.images) <= SortedTiles::kMostPixels;
  return choose(f1.dtype, f1.size,
                {{Kernel::kSortedTiles, fits, suits}, {Kernel::kRectangularTiles}});
}

Kernel choose_dots_kernel(const LookupPlan& plan, const dispatch::View<4>& f1,
                          const dispatch::Context& context) {
  const DeviceTraits& device = device_traits(context);
  const bool tensor_cores = has_tensor_cores(context, f1.dtype);
  const int narrow = resident_blocks<NarrowStream>(plan, device);
  const int wide = resident_blocks<WideStream>(plan, device);
  return choose(f1.dtype, f1.size,
                {{Kernel::kLookupNarrow, tensor_cores && narrow > 0, narrow > wide},
                 {Kernel::kLookupWide, tensor_cores && wide > 0},
                 {Kernel::kLookupSpans}});
}

Kernel choose_backward_kernel(const dispatch::View<4>& f1, const dispatch::Context& context) {
  return choose(f1.dtype, f1.size,
                {{Kernel::kLookupBackwardRegion, has_tensor_cores(context, f1.dtype)},
                 {Kernel::kLookupBackwardSpans}});
}

}  // namespace percept::cuda
