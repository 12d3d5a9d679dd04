// The transpose of the lookup's blend: from the gradient of a tile's taps (tile.cuh) to a weight
// for each point of each pixel's span.
#pragma once

#include "kernels_cuda/cost_volume/lookup/border.cuh"
#include "kernels_cuda/cost_volume/lookup/spans.cuh"

namespace percept::cuda {

// Neighbouring taps share points. A thread gathers a few columns, so that no weight has two
// authors, and loads some rows at once. A tap outside the pane is one inside with weight 0.
template <class T, int Rows, class Real, int Pixels, class Store, class Load>
__device__ __forceinline__ void spread_dense(const Spans<Real, Pixels>& spans, const T* taps,
                                             int turn, Real fy, Real fx, const Store& store,
                                             const Load& load) {
  constexpr int kThreadsPerPixel = Spans<Real, Pixels>::kThreadsPerPixel;
  constexpr int kColumns = dispatch::ceil_div(10, kThreadsPerPixel);  // radius 4 in one turn
  const std::int64_t* stride = spans.plan.volume.stride;
#pragma unroll 1
  for (int left = turn * kColumns; left < spans.span_x; left += kThreadsPerPixel * kColumns) {
    Real above[kColumns] = {};
    const T* row = taps + max(left - 1, 0) * stride[4];
#pragma unroll 1
    for (int top = 0; top < spans.span_y; top += Rows) {
      T grads[Rows][kColumns + 1];  // at these columns, and at the one before
#pragma unroll
      for (int i = 0; i < Rows; ++i) {
        const T* tap = row;
#pragma unroll
        for (int k = 0; k <= kColumns; ++k) {
          grads[i][k] = *(tap = in_register(tap));
          tap += (k > 0 || left > 0) && left + k < spans.taps_x ? stride[4] : 0;
        }
        row += top + i + 1 < spans.taps_y ? stride[3] : 0;
      }
      Real before[Rows][kColumns];
#pragma unroll
      for (int n = 0; n < Rows * kColumns; ++n)
        before[n / kColumns][n % kColumns] = load(top + n / kColumns, left + n % kColumns);
      compiler_barrier();
#pragma unroll
      for (int i = 0; i < Rows; ++i) {
        const Real lower = top + i < spans.taps_y ? 1 - fy : 0;
#pragma unroll
        for (int k = 0; k < kColumns; ++k) {
          const Real in_row = (left + k < spans.taps_x ? 1 - fx : 0) * Real(grads[i][k + 1]) +
                              (k > 0 || left > 0 ? fx : 0) * Real(grads[i][k]);
          store(top + i < spans.span_y && left + k < spans.span_x, top + i, left + k,
                lower * in_row + fy * above[k] + before[i][k]);
          above[k] = in_row;
        }
      }
    }
  }
}

// Each tap has its points to itself. Those in between are left out.
template <class T, class Real, int Pixels, class Store, class Load>
__device__ __forceinline__ void spread_apart(const Spans<Real, Pixels>& spans, const T* taps,
                                             int turn, Real fy, Real fx, const Store& store,
                                             const Load& load) {
  const dispatch::WindowAxis y = spans.plan.window.y, x = spans.plan.window.x;
  const std::int64_t* stride = spans.plan.volume.stride;
#pragma unroll 1
  for (int j = turn; j < spans.taps_x; j += spans.kThreadsPerPixel) {
#pragma unroll 2
    for (int i = 0; i < spans.taps_y; ++i) {
      const Real grad = Real(__ldg(taps + i * stride[3] + j * stride[4]));
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        const int row = i * y.dilation + k / 2, column = j * x.dilation + k % 2;
        store((k < 2 || y.blends) && (k % 2 == 0 || x.blends), row, column,
              grad * (k < 2 ? 1 - fy : fy) * (k % 2 == 0 ? 1 - fx : fx) + load(row, column));
      }
    }
  }
}

// Where the span of the slot threadIdx.x % Pixels lies.
template <class Real, int Pixels>
__device__ __forceinline__ dispatch::Placement<Real> own_span(const Spans<Real, Pixels>& spans) {
  const int slot = threadIdx.x % Pixels;
  const int2 origin = spans.placements.origin[slot];
  return {origin.y, origin.x, spans.placements.fy[slot], spans.placements.fx[slot]};
}

// Adding -0, unlike 0, changes no number, and so costs no instruction.
struct NoWeights {
  __device__ __forceinline__ float operator()(int, int) const { return -0.F; }
};

// Calls store(counts, row, column, weight) for the span of the slot threadIdx.x % Pixels: once for
// each point that has a weight, and with `counts` false for some that do not exist. The span lies
// `at`, and `centre` counts from the tile's own. Each weight is added to load(row, column), which
// is called well before. By whole warps.
template <class T, int Rows = 10, class Real, int Pixels, class Store, class Load = NoWeights>
__device__ __forceinline__ void spread(const Spans<Real, Pixels>& spans, int centre,
                                       dispatch::Placement<Real> at, const Store& store,
                                       const Load& load = {}) {
  const int slot = threadIdx.x % Pixels, turn = warp_in_block() * kWarp / Pixels;
  if (at.y >= dispatch::kFarAway) return;
  const Real fy = at.fy, fx = at.fx;
  const T* taps = spans.template tap<const T>(slot, 0) + centre * spans.plan.volume.stride[2];
  if (spans.plan.window.x.dilation > 1 || !spans.plan.window.x.blends)
    return spread_apart(spans, taps, turn, fy, fx, store, load);
  if (spans.span_y == 1) return spread_dense<T, 1>(spans, taps, turn, fy, fx, store, load);
  spread_dense<T, Rows>(spans, taps, turn, fy, fx, store, load);
}

// Leaves the weights in the spans, those beyond a border added to it. Ends with a barrier.
template <class T, class Real, int Pixels>
__device__ __forceinline__ void spread_into(const Spans<Real, Pixels>& spans) {
  if (spans.plan.window.x.dilation > 1) spans.clear(), __syncthreads();
  Real* span = spans.of(threadIdx.x % Pixels);
  spread<T>(spans, 0, own_span(spans), [&](bool counts, int i, int j, Real weight) {
    if (counts) span[i * spans.span_x + j] = weight;
  });
  __syncthreads();
  if (spans.plan.window.border && spans.placements.is_cut) SpanBorder(spans).fold();
}

}  // namespace percept::cuda
