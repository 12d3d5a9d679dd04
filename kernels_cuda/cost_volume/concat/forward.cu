// The concatenation volume on CUDA. A thread takes a quad of one channel: forward through four
// disparities, so that the volume is written nearly in memory order, and backward through all.
#include "dispatch/stubs/cost_volume/concat.h"

#include "kernels_cuda/cost_volume/quads.cuh"

namespace percept::cuda {
namespace {

using dispatch::concat_backward_stub;
using dispatch::concat_stub;
using dispatch::ConcatArgs;

struct ConcatParams : ConcatArgs {
  PlaneOfQuads plane;
  Extent channels;  // of the volume
  Extent pieces;    // of its disparities
};

template <class T>
struct Row {
  int x, piece;
  bool exists, is_right;
  T *map, *volume;  // at x

  __device__ __forceinline__ explicit Row(const ConcatParams& p) {
    unsigned batch = blockIdx.x;
    const int2 at = p.plane.peel(batch);
    piece = p.pieces.peel(batch);
    const int channel = p.channels.peel(batch), right_channel = channel - p.channels / 2;
    x = at.x;
    exists = at.y < p.plane.height;
    is_right = right_channel >= 0;
    map = is_right ? p.right.at<T>(batch, right_channel, at.y) + x
                   : p.left.at<T>(batch, channel, at.y) + x;
    volume = p.volume.at<T>(batch, channel, 0, at.y) + x;
  }
};

template <class T, bool Whole>
__global__ void __launch_bounds__(PlaneOfQuads::kThreads)
    concat_kernel(const __grid_constant__ ConcatParams p) {
  const Row<T> row(p);
  if (!row.exists) return;
  const int width = p.plane.width, disparities = static_cast<int>(p.volume.size[2]);
  // The right image slides through a window of two quads, and brings in zeros from its left.
  const int first = row.piece * kQuad, back = row.is_right ? first : 0;
  const Quad<T> high = load_quad<Whole>(row.map - back, row.x - back, width);
  const Quad<T> low =
      load_quad<Whole>(row.map - back - kQuad, row.x - back - kQuad, row.is_right ? width : 0);
#pragma unroll
  for (int skew = 0; skew < kQuad; ++skew) {
    const int d = first + skew;
    Quad<T> quad;
#pragma unroll
    for (int k = 0; k < kQuad; ++k) {
      const T slid = (k < skew ? low : high)[(k - skew + kQuad) % kQuad];
      quad[k] = row.is_right ? slid : row.x + k >= d ? high[k] : T{};
    }
    if (d < disparities) store_quad<Whole>(row.volume + d * p.volume.stride[2], row.x, width, quad);
  }
}

template <class T, bool Whole>
__global__ void __launch_bounds__(PlaneOfQuads::kThreads)
    concat_backward_kernel(const __grid_constant__ ConcatParams p) {
  using Real = RealOf<T>;
  const Row<T> row(p);
  if (!row.exists) return;
  const int width = p.plane.width, disparities = static_cast<int>(p.volume.size[2]);
  Real sums[kQuad] = {};
#pragma unroll 2
  for (int first = 0; first < disparities; first += kQuad) {
#pragma unroll
    for (int skew = 0; skew < kQuad; ++skew) {
      const int d = first + skew, ahead = row.is_right ? first : 0, from = row.x + ahead;
      const T* grad = pinned(row.volume + d * p.volume.stride[2] + ahead);
      const int valid = d < disparities ? width : 0;
      const Quad<T> low = load_quad<Whole>(grad, from, valid);
      const Quad<T> high =
          load_quad<Whole>(grad + kQuad, from + kQuad, row.is_right && skew > 0 ? valid : 0);
#pragma unroll
      for (int k = 0; k < kQuad; ++k) {
        const T slid = (k + skew < kQuad ? low : high)[(k + skew) % kQuad];
        sums[k] += Real(row.is_right ? slid : row.x + k >= d ? low[k] : T{});
      }
    }
  }
  store_quad<Whole>(row.map, row.x, width, scaled<T>(Real(1), sums));
}

template <bool Backward>
void launch_concat(const ConcatArgs& args, dispatch::Context& context) {
  const ConcatParams params{args, PlaneOfQuads(args.volume), args.volume.size[1],
                            Backward ? 1 : dispatch::ceil_div(args.volume.size[2], kQuad)};
  const Grid grid{args.volume.size[0] * params.channels * params.pieces * params.plane.blocks,
                  PlaneOfQuads::kThreads};
  const bool whole = have_whole_quads(args.left, args.right, args.volume);
  with_stored(args.volume.dtype, [&]<class T>(T) {
    if constexpr (Backward) {
      launch(context, whole ? concat_backward_kernel<T, true> : concat_backward_kernel<T, false>,
             grid, params);
    } else {
      launch(context, whole ? concat_kernel<T, true> : concat_kernel<T, false>, grid, params);
    }
  });
}

}  // namespace

PERCEPT_REGISTER_CUDA(concat_stub, launch_concat<false>);
PERCEPT_REGISTER_CUDA(concat_backward_stub, launch_concat<true>);

}  // namespace percept::cuda
