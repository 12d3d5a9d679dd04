// The pillar stages on CUDA. Each writes its result once, in memory order.
#include "kernels_common/lidar/pillars.h"

#include "dispatch/arithmetic.h"
#include "kernels_cuda/ptx.cuh"
#include "kernels_cuda/runtime.cuh"
#include "kernels_cuda/storage.cuh"

namespace percept::cuda {
namespace {

using dispatch::ceil_div;
using dispatch::pillar_features_stub;
using dispatch::scatter_stub;

constexpr int kThreads = 256;

// A warp per pillar.
template <class Real>
__global__ void __launch_bounds__(kThreads)
    decorate_kernel(const __grid_constant__ dispatch::PillarFeaturesArgs p) {
  const std::int64_t pillar = global_thread() / kWarp;
  if (pillar >= p.out.size[0]) return;
  const int lane = threadIdx.x % kWarp, count = p.count(pillar);
  const auto features = static_cast<int>(p.voxels.size[2]), width = static_cast<int>(p.out.size[2]);
  const Real* points = p.voxels.at<Real>(pillar);
  // Each axis has kSums lanes. The first of them holds the mean, and the second the centre.
  constexpr int kSums = dispatch::PillarFeaturesArgs::kPartialSums;
  const int axis = min(lane / kSums, 2);
  dispatch::Landmark<Real> landmark{count > 0 ? points[axis] : 0, 0};
  for (int i = lane % kSums; i < count; i += kSums)
    landmark.rest += points[i * features + axis] - landmark.near;
  landmark.rest = sum_lanes<kSums>(landmark.rest) / Real(max(count, 1));
  if (lane % kSums == 1) landmark = p.centre<Real>(pillar, axis);

  Real* out = p.out.at<Real>(pillar);
  int i = lane;
  for (; i - lane < count * width; i += kWarp) {
    const int point = i / width, column = i % width;
    const int added = column < p.relative_axes ? column + 3 : column - features;
    const int holder = added % 3 * kSums + added / 3;
    const dispatch::Landmark<Real> from{__shfl_sync(kAllLanes, landmark.near, holder),
                                        __shfl_sync(kAllLanes, landmark.rest, holder)};
    const Real value =
        point < count ? points[point * features + (added < 0 ? column : added % 3)] : 0;
    if (i < p.out.stride[0]) out[i] = point >= count || added < 0 ? value : from.offset_of(value);
  }
  for (; i < p.out.stride[0]; i += kWarp) out[i] = 0;
}

void pillar_features(const dispatch::PillarFeaturesArgs& args, dispatch::Context& context) {
  launch(context,
         args.out.dtype == dispatch::DType::kFloat64 ? decorate_kernel<double>
                                                     : decorate_kernel<float>,
         {ceil_div(args.out.size[0] * kWarp, kThreads), kThreads}, args);
}

constexpr int kVectors = 2;    // of channels, for a thread
constexpr int kGathered = 32;  // channels, for a block of the backward pass

struct ScatterParams : dispatch::ScatterArgs {
  int* owners;               // [B, ny * nx], padded to whole vectors
  Extent groups, stretches;  // of channels and of cells, which a block has one of each
  int element_halves;        // an element's size, in units of 16 bits
};

// A kernel and not a memset, so that the next can start early: launching takes longer than either.
__global__ void __launch_bounds__(kThreads) vacate_kernel(const __grid_constant__ ScatterParams p) {
  griddepcontrol_launch_dependents();
  const std::int64_t cell = global_thread() * kPerVector<int>;
  if (cell < p.canvas.size[0] * p.cells())
    store_vector(p.owners + cell, Vector<int>{{-1, -1, -1, -1}});
}

__global__ void __launch_bounds__(kThreads) owner_kernel(const __grid_constant__ ScatterParams p) {
  griddepcontrol_launch_dependents();
  const std::int64_t row = global_thread();
  // The coordinates are there already, since vacate_kernel does not start early.
  const std::int64_t cell = row < p.features.size[0] ? p.cell_of(row) : -1;
  griddepcontrol_wait();
  if (!p.backward) {
    if (cell >= 0) atomicMax(p.owners + cell, static_cast<int>(row));
    return;
  }
  // Each row that ends without a cell is the loser of one thread, whose warp gives it zeros.
  int loser = row < p.features.size[0] ? static_cast<int>(row) : -1;
  if (cell >= 0) loser = min(loser, atomicMax(p.owners + cell, loser));
  const std::int64_t halves = p.features.size[1] * p.element_halves;
  for (unsigned rest = __ballot_sync(kAllLanes, loser >= 0); rest != 0; rest &= rest - 1) {
    auto* out = static_cast<std::uint16_t*>(p.features.data) +
                __shfl_sync(kAllLanes, loser, __ffs(rest) - 1) * halves;
    for (std::int64_t i = threadIdx.x % kWarp; i < halves; i += kWarp) out[i] = 0;
  }
}

// The first `count` elements, which if Whole are all or none.
template <bool Whole, int Count, class T>
__device__ __forceinline__ Vector<T, Count> load_some(const T* source, int count, T otherwise) {
  Vector<T, Count> vector = load_vector<T, Count>(source, Whole && count > 0);
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    if (!Whole) vector[i] = i < count ? source[i] : otherwise;
  }
  return vector;
}

// A thread turns four cells by a sector of channels in its registers, with all its loads on their
// way at once. Whole: there are no partial or unaligned vectors.
template <class Bits, bool Whole>
__global__ void __launch_bounds__(kThreads) canvas_kernel(const __grid_constant__ ScatterParams p) {
  constexpr int kCount = kPerVector<Bits>, kCells = std::min(kCount, 4);
  unsigned item = blockIdx.x;
  const int first = p.groups.peel(item) * kVectors * kCount;
  const std::int64_t cell =
      (std::int64_t{p.stretches.peel(item)} * kThreads + threadIdx.x) * kCells;
  if (cell >= p.cells()) return;
  const auto channels = static_cast<int>(p.canvas.size[1] - first);
  const auto cells = static_cast<int>(min(p.cells() - cell, std::int64_t{kCells}));
  griddepcontrol_wait();
  const auto owners = load_some<Whole, kCells>(p.owners + item * p.cells() + cell, cells, -1);

  Vector<Bits> values[kCells][kVectors];
#pragma unroll
  for (int i = 0; i < kCells; ++i) {
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      values[i][v] = load_some<Whole, kCount>(p.features.at<Bits>(owners[i]) + first + v * kCount,
                                              owners[i] < 0 ? 0 : channels - v * kCount, Bits{0});
    }
  }
  Bits* out = p.canvas.at<Bits>(item, first) + cell;
#pragma unroll
  for (int c = 0; c < kVectors * kCount; ++c, out += p.cells()) {
    Vector<Bits, kCells> run;
#pragma unroll
    for (int i = 0; i < kCells; ++i) {
      run[i] = values[i][c / kCount][c % kCount];
      if (!Whole && c < channels && i < cells) out[i] = run[i];
    }
    if (Whole && c < channels) store_global(out, run);
  }
}

// A block lists the owners in its stretch of cells, and a warp copies one at a time. So each sector
// of the canvas comes from memory once, in whatever order the rows are.
template <class Bits>
__global__ void __launch_bounds__(kThreads) gather_kernel(const __grid_constant__ ScatterParams p) {
  constexpr int kWarps = kThreads / kWarp, kAtOnce = 4;
  static_assert(kGathered == kWarp);
  __shared__ int count, rows[kThreads], cells[kThreads];
  unsigned item = blockIdx.x;
  const std::int64_t channel = std::int64_t{p.groups.peel(item)} * kGathered + threadIdx.x % kWarp;
  const std::int64_t first = std::int64_t{p.stretches.peel(item)} * kThreads;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  griddepcontrol_wait();
  const int owner =
      first + threadIdx.x < p.cells() ? p.owners[item * p.cells() + first + threadIdx.x] : -1;
  if (owner >= 0) {
    const int place = atomicAdd(&count, 1);
    rows[place] = owner, cells[place] = threadIdx.x;
  }
  __syncthreads();
  if (channel >= p.features.size[1]) return;
  const Bits* plane = p.canvas.at<Bits>(item, channel) + first;
  for (int next = threadIdx.x / kWarp * kAtOnce; next < count; next += kWarps * kAtOnce) {
    Bits values[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) values[i] = plane[cells[min(next + i, count - 1)]];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (next + i < count) p.features.at<Bits>(rows[next + i])[channel] = values[i];
    }
  }
}

void scatter(const dispatch::ScatterArgs& args, dispatch::Context& context) {
  const std::int64_t batch = args.canvas.size[0], channels = args.canvas.size[1];
  const int per_vector = kVectorBytes / element_size(args.canvas.dtype);
  const int cells = args.backward ? 1 : std::min(per_vector, 4);
  const bool whole =
      has_vectors_along(args.features, 1, per_vector) && has_vectors_along(args.canvas, 2, cells);
  const std::int64_t vectors = ceil_div(batch * args.cells(), kPerVector<int>);
  const ScatterParams params{args, context.scratch<int>(vectors * kPerVector<int>),
                             ceil_div(channels, args.backward ? kGathered : kVectors * per_vector),
                             ceil_div(args.cells(), kThreads * cells),
                             element_size(args.canvas.dtype) / 2};
  launch(context, vacate_kernel, {ceil_div(vectors, kThreads), kThreads}, params);
  launch(context, owner_kernel, Grid{ceil_div(args.features.size[0], kThreads), kThreads}.early(),
         params);
  args.with_bits([&]<class Bits>(Bits) {
    const auto forward = whole ? canvas_kernel<Bits, true> : canvas_kernel<Bits, false>;
    launch(context, args.backward ? gather_kernel<Bits> : forward,
           Grid{batch * params.groups * params.stretches, kThreads}.early(), params);
  });
}

}  // namespace

PERCEPT_REGISTER_CUDA(pillar_features_stub, pillar_features);
PERCEPT_REGISTER_CUDA(scatter_stub, scatter);

}  // namespace percept::cuda
