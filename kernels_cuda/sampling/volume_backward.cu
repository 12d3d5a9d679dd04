// The gradients of the lookup in stored volumes on CUDA. A column belongs to one pixel, so a warp
// spreads its windows into shared memory and then writes its columns whole, zeros and all, in the
// order of memory. There are no atomics, and nothing is cleared first.
#include <algorithm>

#include "kernels_cuda/sampling/volume_columns.cuh"

namespace percept::cuda {
namespace {

using dispatch::lookup_volume_backward_stub;
using dispatch::lookup_volume_position_grad_stub;

constexpr int kWarps = VolumeGrid::kWarps;

// The points of a column that are written at one time: whole sectors in any type, and few enough
// that the widest windows of float64 fit the shared memory of any GPU.
constexpr int kStretch = 48;

// Between the lanes' spread windows; odd, for the banks.
__host__ __device__ int spread_pitch(const VolumeGrid& p) {
  return std::min(p.taps() + 1, int{kStretch}) | 1;
}

// The gradients of `count` points of the window, from its point `first` on.
template <class T>
__device__ __forceinline__ void spread(const VolumeGrid& p, const VolumeColumn<T>& own, int first,
                                       int count, T* target) {
  using Real = RealOf<T>;
  const Real far = own.window.fraction, near = 1 - far;
#pragma unroll 1
  for (int done = 0; done < count; done += kPanePoints) {
    const int tap = first + done - 1;
    const T* source = own.taps + tap * p.planes.stride[3];
    T grads[kPanePoints + 1];
#pragma unroll
    for (int k = 0; k <= kPanePoints; ++k, source += p.planes.stride[3]) {
      grads[k] = is_within(tap + k, p.taps()) ? __ldg(source) : T{};
    }
#pragma unroll
    for (int t = 0; t < kPanePoints; ++t) {
      if (done + t < count)
        target[done + t] = T(fma(near, Real(grads[t + 1]), far * Real(grads[t])));
    }
  }
}

template <class T>
__global__ void __launch_bounds__(VolumeGrid::kThreads)
    volumes_gradient_kernel(const __grid_constant__ VolumeGrid p) {
  __shared__ ColumnPart<T> all_parts[kWarps][kWarp];
  const VolumePixel at(p);
  if (at.first_layer >= p.layers) return;
  const VolumeColumn<T> own(p, at, at.first_layer);
  const int lane = threadIdx.x % kWarp, pitch = spread_pitch(p);
  const int columns = __popc(__ballot_sync(kAllLanes, at.exists));
  ColumnPart<T>* parts = all_parts[warp_in_block()];
  T* spreads = reinterpret_cast<T*>(shared_memory()) + warp_in_block() * kWarp * pitch;
  const auto value = [&](const ColumnPart<T>& part, int column, int d) {
    return is_within(d - part.begin, part.count) ? spreads[column * pitch + d - part.begin] : T{};
  };
#pragma unroll 1
  for (int done = 0; done < own.depth; done += kStretch) {
    const int length = min(own.depth - done, kStretch), first = own.window.first - done;
    const int begin = max(first, 0), count = max(min(first + p.taps() + 1, length) - begin, 0);
    ColumnPart<T> part{own.points + done * own.step, begin, count};
    spread(p, own, begin - first, count, spreads + lane * pitch);
    if (own.is_innermost) {
      parts[lane] = part;
      __syncwarp();
      const int columns_on = kWarp / length, points_on = kWarp % length;
      int column = lane / length, d = lane % length;
#pragma unroll 4
      for (int index = lane; index < columns * length; index += kWarp) {
        part = parts[column];
        as_global(part.points)[d] = value(part, column, d);
        column += columns_on, d += points_on;
        if (d >= length) ++column, d -= length;
      }
      __syncwarp();
    } else if (at.exists) {
#pragma unroll 4
      for (int d = 0; d < length; ++d, part.points += own.step) *part.points = value(part, lane, d);
    }
  }
}

struct PositionParams : VolumeGrid {
  dispatch::View<4> grad_position;
};

// One block takes a tile through all layers.
template <class T>
__global__ void __launch_bounds__(VolumeGrid::kThreads)
    position_gradient_kernel(const __grid_constant__ PositionParams p) {
  using Real = RealOf<T>;
  __shared__ Real totals[kWarps][kWarp];
  const VolumePixel at(p);
  Real total = 0;
#pragma unroll 1
  for (int layer = at.first_layer; layer < p.layers; layer += kWarps) {
    const VolumeColumn<T> own(p, at, layer);
    const T* grad = own.taps;
    Real sum = own.window.fraction * 0;  // NaN for a NaN position
#pragma unroll 1
    for (int tap = 0; tap < p.taps(); tap += kPaneTaps) {
      const int left = p.taps() - tap;
      T grads[kPaneTaps];
#pragma unroll
      for (int k = 0; k < kPaneTaps; ++k, grad += p.planes.stride[3]) {
        grads[k] = k < left ? __ldg(grad) : T{};
      }
      Real pane[kPanePoints];
      own.load_pane(tap, left, pane);
#pragma unroll
      for (int k = 0; k < kPaneTaps; ++k) {
        if (k < left) sum = fma(Real(grads[k]), pane[k + 1] - pane[k], sum);
      }
    }
    total += sum / static_cast<Real>(p.strides[own.level]);
  }
  totals[warp_in_block()][threadIdx.x % kWarp] = total;
  __syncthreads();
  if (threadIdx.x >= kWarp || !at.exists) return;
  for (int warp = 1; warp < kWarps; ++warp) total += totals[warp][threadIdx.x];
  *p.grad_position.at<Real>(at.batch, 0, at.y, at.x) = total;
}

void volumes_gradient(const dispatch::VolumeBackwardArgs& args, dispatch::Context& context) {
  const VolumeGrid params(args, args.grad);
  with_stored(args.grad.dtype, [&]<class T>(T) {
    const int bytes = VolumeGrid::kThreads * spread_pitch(params) * int{sizeof(T)};
    launch(context, volumes_gradient_kernel<T>, params.grid(bytes), params);
  });
}

void position_gradient(const dispatch::VolumePositionGradArgs& args, dispatch::Context& context) {
  const PositionParams params{{args, args.grad, false}, args.grad_position};
  with_stored(args.grad.dtype, [&]<class T>(T) {
    launch(context, position_gradient_kernel<T>, params.grid(), params);
  });
}

}  // namespace

PERCEPT_REGISTER_CUDA(lookup_volume_backward_stub, volumes_gradient);
PERCEPT_REGISTER_CUDA(lookup_volume_position_grad_stub, position_gradient);

}  // namespace percept::cuda
