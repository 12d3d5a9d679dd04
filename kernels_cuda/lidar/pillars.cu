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

constexpr int kVectors = 2;  // of channels, for a thread

struct ScatterParams : dispatch::ScatterArgs {
  int* owners;               // [B, ny * nx], padded to whole vectors
  Extent groups, stretches;  // of channels and of cells, which a block has one of each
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
  if (cell >= 0) atomicMax(p.owners + cell, static_cast<int>(row));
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

template <class Bits>
__global__ void __launch_bounds__(kThreads) gather_kernel(const __grid_constant__ ScatterParams p) {
  const std::int64_t at = global_thread(), row = quotient(at, p.features.size[1]);
  if (row >= p.features.size[0]) return;
  const std::int64_t cell = p.cell_of(row), channel = at - row * p.features.size[1];
  Bits value = 0;
  if (cell >= 0 && p.owners[cell] == row) {
    const int item = p.coords[4 * row];
    value = p.canvas.at<Bits>(item, channel)[cell - item * p.cells()];
  }
  p.features.at<Bits>()[at] = value;
}

void scatter(const dispatch::ScatterArgs& args, dispatch::Context& context) {
  const std::int64_t batch = args.canvas.size[0], channels = args.canvas.size[1];
  const int per_vector = kVectorBytes / element_size(args.canvas.dtype);
  const int cells = std::min(per_vector, 4);
  const bool whole =
      has_vectors_along(args.features, 1, per_vector) && has_vectors_along(args.canvas, 2, cells);
  const std::int64_t vectors = ceil_div(batch * args.cells(), kPerVector<int>);
  const ScatterParams params{args, context.scratch<int>(vectors * kPerVector<int>),
                             ceil_div(channels, kVectors * per_vector),
                             ceil_div(args.cells(), kThreads * cells)};
  launch(context, vacate_kernel, {ceil_div(vectors, kThreads), kThreads}, params);
  launch(context, owner_kernel, Grid{ceil_div(args.features.size[0], kThreads), kThreads}.early(),
         params);
  args.with_bits([&]<class Bits>(Bits) {
    if (args.backward) {
      launch(context, gather_kernel<Bits>, {ceil_div(args.features.numel(), kThreads), kThreads},
             params);
    } else {
      launch(context, whole ? canvas_kernel<Bits, true> : canvas_kernel<Bits, false>,
             Grid{batch * params.groups * params.stretches, kThreads}.early(), params);
    }
  });
}

}  // namespace

PERCEPT_REGISTER_CUDA(pillar_features_stub, pillar_features);
PERCEPT_REGISTER_CUDA(scatter_stub, scatter);

}  // namespace percept::cuda
