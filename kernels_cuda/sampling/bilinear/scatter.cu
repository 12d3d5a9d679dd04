// The bilinear scatter, turned into a gather, so that the image is written once and never cleared.
//
//   file     Each site enters its number in a slot of its cell: one atomic, whatever the channels.
//   spill    The sites of a crowded cell, one with more sites than slots, add to sums with atomics.
//   collect  Each pixel adds up the sites of its four cells in ascending order, and those sums.
//
// Only the sums around crowded cells are ever touched, and a smooth flow has few such cells or
// none. thin_collect.cuh collects few channels, and scatter_patches.cuh takes calls with few
// patches.
#include <bit>

#include "kernels_cuda/sampling/bilinear/cells.cuh"
#include "kernels_cuda/sampling/bilinear/channels.cuh"
#include "kernels_cuda/sampling/bilinear/scatter_patches.cuh"
#include "kernels_cuda/sampling/bilinear/thin_collect.cuh"
#include "kernels_cuda/sums/magnitudes.cuh"

namespace percept::cuda {
namespace bilinear {
namespace {

template <class Real>
__global__ void __launch_bounds__(kThreads) file_kernel(const __grid_constant__ ScatterParams p) {
  griddepcontrol_launch_dependents();
  const Place at = p.tiles.place(blockIdx.x);
  const Cell<Real> cell = at.exists ? p.sites.cell<Real>(at.batch, at.y, at.x) : Cell<Real>{};
  unsigned rank = 0;
  if (cell.inside != 0) {
    const std::int64_t index = p.cells.index(at.batch, cell.y.first, cell.x.first);
    rank = atomicAdd(p.cells.counts + index, 1);
    if (rank < kSlots) p.cells.slots[rank * p.cells.total + index] = at.y * p.width + at.x;
  }

  // The site that makes a cell crowded has its warp clear the sums at the corners.
  unsigned crowding = __ballot_sync(kAllLanes, rank == kSlots);
  if (crowding != 0 && threadIdx.x % kWarp == 0) p.cells.any_crowded() = 1;
  const int sum_bytes = p.spilled.bound.is_fixed_point() ? 8 : sizeof(Real);
  constexpr int kForCorner = kWarp / kCorners;
  for (const int corner = threadIdx.x % kWarp / kForCorner; crowding != 0;
       crowding &= crowding - 1) {
    const int lane = __ffs(crowding) - 1;
    const int y = __shfl_sync(kAllLanes, cell.y.first, lane) + corner / 2;
    const int x = __shfl_sync(kAllLanes, cell.x.first, lane) + corner % 2;
    if (!is_within(y, p.spilled.height) || !is_within(x, p.spilled.width)) continue;
    char* sums = static_cast<char*>(p.spilled.sums) + p.spilled.pixel(at.batch, y, x) * sum_bytes;
#pragma unroll 1
    for (int byte = threadIdx.x % kForCorner * kVectorBytes; byte < p.spilled.channels * sum_bytes;
         byte += kForCorner * kVectorBytes) {
      store_vector(sums + byte, Vector<int>{});
    }
  }
}

// Its blocks take several tiles each, so that few have to find out that there is nothing to do.
template <class T>
__global__ void __launch_bounds__(kThreads) spill_kernel(const __grid_constant__ ScatterParams p) {
  using Real = RealOf<T>;
  griddepcontrol_launch_dependents();
  griddepcontrol_wait();
  if (p.cells.any_crowded() == 0) return;
  for (unsigned block = blockIdx.x; block < p.tiles.blocks(); block += gridDim.x) {
    const Place at = p.tiles.place(block);
    if (!at.exists) continue;
    const Cell<Real> cell = p.sites.cell<Real>(at.batch, at.y, at.x);
    if (cell.inside == 0) continue;
    if (p.cells.counts[p.cells.index(at.batch, cell.y.first, cell.x.first)] <= kSlots) continue;
    const Real weight = p.sites.weight<Real>(at.batch, at.y, at.x);
    const Adder<Real> adder(p.spilled, at.batch);
    const T* values = p.values.at<const T>(at.batch, 0, at.y, at.x);
#pragma unroll 1
    for (Channels<T, kSumRun, kSumRun> channels(0, at.lane, p.tiles.lanes(), p.values.size[1]);
         channels.has(0); channels.advance()) {
      T own[kSumRun];
      channels.load(own, values, p.values.stride[1], p.values_have_runs);
#pragma unroll
      for (int k = 0; k < kCorners; ++k) {
        if (!cell.has(k)) continue;
        Real terms[kSumRun];
#pragma unroll
        for (int i = 0; i < kSumRun; ++i)
          terms[i] = cell.share(k) * weight * Real(p.by_corner ? own[k] : own[i]);
        adder.add(p.spilled.pixel(at.batch, cell.row(k), cell.column(k)) + channels.first, terms);
      }
    }
  }
}

// The sites that reach one pixel, less those of crowded cells, and their factors. Each thread keeps
// its own list in shared memory, without gaps, so that a warp takes only as many steps as its
// longest.
template <class Real>
class Arrivals {
 public:
  static constexpr int kMost = kCorners * kSlots;
  static constexpr int kSharedBytes = kMost * kThreads * (sizeof(unsigned) + sizeof(Real));

  __device__ __forceinline__ Arrivals(const ScatterParams& p, const Place& at)
      : factors_(reinterpret_cast<Real*>(shared_memory()) + threadIdx.x),
        sites_(reinterpret_cast<unsigned*>(factors_ - threadIdx.x + kMost * kThreads) +
               threadIdx.x) {
    const Cells& cells = p.cells;
    const std::int64_t own = cells.index(at.batch, at.y, at.x);
    const auto cell = [&](int corner) { return own - corner / 2 * cells.columns - corner % 2; };
    unsigned counts[kCorners], sites[kCorners][kSlots];
#pragma unroll
    for (int k = 0; k < kCorners; ++k) counts[k] = cells.counts[cell(k)];
#pragma unroll
    for (int k = 0; k < kCorners; ++k) {
      if (counts[k] > kSlots) has_spills = true, counts[k] = 0;
#pragma unroll
      for (unsigned i = 0; i < kSlots; ++i)
        sites[k][i] = i < counts[k] ? cells.slots[i * cells.total + cell(k)] : ~0U;
    }
#pragma unroll
    for (int k = 0; k < kCorners; ++k) {
      sort(sites[k]);
#pragma unroll
      for (unsigned i = 0; i < kSlots; ++i)
        store_shared_if(i < counts[k], sites_, (count + i) * kThreads, sites[k][i]);
      if (k > 0 && counts[k] > 0)
        corners_ = (corners_ & ~(~0U << 2 * count)) | 0x55555555U * k << 2 * count;
      count += counts[k];
    }
  }

  __device__ __forceinline__ Real& factor(int i) const { return factors_[i * kThreads]; }
  __device__ __forceinline__ unsigned site(int i) const { return sites_[i * kThreads]; }
  // Which corner of that site's cell the pixel is.
  __device__ __forceinline__ int corner(int i) const { return corners_ >> 2 * i & 3; }

  int count = 0;
  bool has_spills = false;

 private:
  Real* factors_;
  unsigned* sites_;
  unsigned corners_ = 0;  // two bits for each
};

// A lane goes through this many channels with its arrivals, few or many at a time. All at once
// would halve the resident blocks.
constexpr int kChannelsPerLane = 32, kFew = 8, kMany = 16;

template <class T, bool Vectors, int Count>
__global__ void __launch_bounds__(kThreads, sizeof(T) == 8 ? 2 : 4)
    collect_kernel(const __grid_constant__ ScatterParams p) {
  using Real = RealOf<T>;
  griddepcontrol_launch_dependents();
  const Place at = p.tiles.place(blockIdx.x);
  griddepcontrol_wait();
  if (!at.exists) return;
  const Arrivals<Real> arrivals(p, at);
  const Real divisor =
      p.sites.divisor.totals ? p.sites.divisor.at<Real>(at.batch, at.y, at.x).value : 1;
  constexpr int kTurns = kChannelsPerLane / Count;
  Channels<T, Count> channels(at.part * kTurns, at.lane, p.tiles.lanes(), p.image.size[1]);
#pragma unroll 1
  for (int turn = 0; turn < kTurns && channels.has(0); ++turn, channels.advance()) {
    Real sums[Count] = {};
    if (arrivals.has_spills) read_spilled(p.spilled, at, channels, sums);
#pragma unroll 1
    for (int n = 0; n < arrivals.count; ++n) {
      unsigned y = arrivals.site(n);
      const int x = p.width.peel(y), corner = arrivals.corner(n);
      T own[Count];
      channels.load(own, p.values.at<const T>(at.batch, p.by_corner ? corner : 0, y, x),
                    p.values.stride[1], Vectors);
      Real& factor = arrivals.factor(n);
      if (turn == 0) {
        const Real weight = p.sites.weight<Real>(at.batch, y, x);
        factor = p.sites.cell<Real>(at.batch, y, x).share(corner) * weight;
      }
#pragma unroll
      for (int i = 0; i < Count; ++i) sums[i] = fma(Real(own[i]), factor, sums[i]);
    }
    if (p.sites.divisor.totals) {
#pragma unroll
      for (Real& sum : sums) sum /= divisor;
    }
    channels.store(sums, p.image.at<T>(at.batch, 0, at.y, at.x), p.image.stride[1],
                   p.image_has_runs);
  }
}

SumBound bound_spills(const dispatch::BilinearScatterArgs& args, dispatch::Context& context) {
  const Magnitudes values(args.image.size[0], context), weights(args.image.size[0], context);
  values.include(args.values, context);
  weights.include(args.sites.weights, context);
  const auto sites = static_cast<std::uint64_t>(args.sites.height) * args.sites.width;
  return {{values.get(), weights.get()}, static_cast<int>(std::bit_width(sites - 1))};
}

void scatter(const dispatch::BilinearScatterArgs& args, dispatch::Context& context) {
  if (scatter_patches_suits(args)) return scatter_patches(args, context);
  const dispatch::Sites& sites = args.sites;
  const std::int64_t images = args.image.size[0], channels = args.image.size[1];
  const int height = sites.image_height, width = sites.image_width;

  const std::int64_t cells = images * (height + 1) * (width + 1);
  Accumulator spilled{nullptr, height, width,
                      dispatch::round_up(static_cast<int>(channels), kSumRun)};
  if (args.deterministic) spilled.bound = bound_spills(args, context);
  const int sum_bytes = args.deterministic ? 8 : std::max(element_size(args.image.dtype), 4);
  spilled.sums = context.scratch<char>(images * height * width * spilled.channels * sum_bytes);
  ScatterParams params{args,
                       Tiles(images, sites.height, sites.width, 0),
                       {context.scratch<unsigned>(cells + 1),
                        context.scratch<unsigned>(kSlots * cells), cells, height + 1, width + 1},
                       spilled,
                       sites.width,
                       has_runs(args.values, kSumRun),
                       false};
  fill_bytes(context, params.cells.counts, 0, (cells + 1) * sizeof(unsigned));

  with_stored(args.image.dtype, [&]<class T>(T) {
    launch(context, file_kernel<RealOf<T>>, {params.tiles.blocks(), kThreads}, params);

    params.tiles = Tiles(
        images, sites.height, sites.width,
        params.values_have_runs ? lanes_log2_for(channels, kSumRun) : lanes_log2_for(channels, 16));
    const std::int64_t resident = std::int64_t{4} * device_traits(context).multiprocessors;
    launch(context, spill_kernel<T>,
           Grid{std::min(params.tiles.blocks(), resident), kThreads}.early(), params);

    if (thin_collect_serves(args)) return thin_collect<T>(params, context);
    const bool vectors = !args.by_corner && has_runs(args.values, kRunOf<T>);
    params.image_has_runs = has_runs(args.image, kRunOf<T>);
    const int lanes_log2 = vectors && params.image_has_runs ? lanes_log2_for(channels, kMany) : 0;
    params.tiles = Tiles(images, height, width, lanes_log2,
                         dispatch::ceil_div(channels, kChannelsPerLane << lanes_log2));
    auto kernel = collect_kernel<T, false, kFew>;
    if constexpr (sizeof(T) < 8) {
      if (vectors)
        kernel = collect_kernel<T, true, kMany>;
      else if (channels > kFew)
        kernel = collect_kernel<T, false, kMany>;
    }
    launch(context, kernel,
           Grid{params.tiles.blocks(), kThreads, Arrivals<RealOf<T>>::kSharedBytes}.early(),
           params);
  });
}

}  // namespace
}  // namespace bilinear

using dispatch::bilinear_scatter_stub;
PERCEPT_REGISTER_CUDA(bilinear_scatter_stub, bilinear::scatter);

}  // namespace percept::cuda
