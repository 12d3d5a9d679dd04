// The sites of a scatter, filed by their cells (scatter.cu).
#pragma once

#include "kernels_common/sampling/bilinear.h"
#include "kernels_cuda/sampling/bilinear/tiles.cuh"
#include "kernels_cuda/storage.cuh"
#include "kernels_cuda/sums/accumulator.cuh"

namespace percept::cuda::bilinear {

using dispatch::Cell;
using dispatch::kCorners;

// Where a flow shrinks the image a little along both axes, a cell gets two sites by two.
inline constexpr unsigned kSlots = 4;

// The channels of one vector atomic, to which the sums are padded.
inline constexpr int kSumRun = 4;

// The cells of an image are (height + 1) x (width + 1): the first lies before its first pixel.
struct Cells {
  unsigned* counts;  // and after them, whether any cell is crowded
  unsigned* slots;   // [kSlots, cells], each y * width + x of a site
  std::int64_t total;
  int rows, columns;

  __device__ __forceinline__ std::int64_t index(int batch, int y, int x) const {
    return (std::int64_t{batch} * rows + y + 1) * columns + x + 1;
  }
  __device__ __forceinline__ unsigned& any_crowded() const { return counts[total]; }
};

struct ScatterParams : dispatch::BilinearScatterArgs {
  Tiles tiles;
  Cells cells;
  Accumulator spilled;
  Extent width;  // of the sites
  bool values_have_runs, image_has_runs;
};

// A cell's sites were filed in any order.
__device__ __forceinline__ void sort(unsigned (&sites)[kSlots]) {
  const auto order = [&](int a, int b) {
    const unsigned least = min(sites[a], sites[b]);
    sites[b] = max(sites[a], sites[b]), sites[a] = least;
  };
  order(0, 1), order(2, 3), order(0, 2), order(1, 3), order(1, 2);
}

template <class Real, int Count, class Channels>
__device__ __forceinline__ void read_spilled(const Accumulator& from, const Place& at,
                                             const Channels& channels, Real (&sums)[Count]) {
  const auto read = [&]<class Sum>(const Sum* all, auto scale) {
    const Sum* pixel = all + from.pixel(at.batch, at.y, at.x);
#pragma unroll
    for (int i = 0; i < Count; i += kSumRun) {
      const auto run = load_vector<Sum, kSumRun>(pixel + channels[i], channels.has(i));
#pragma unroll
      for (int k = 0; k < min(kSumRun, Count); ++k) sums[i + k] = static_cast<Real>(scale * run[k]);
    }
  };
  from.bound.is_fixed_point()
      ? read(static_cast<const long long*>(from.sums), from.bound.quantum(at.batch))
      : read(static_cast<const Real*>(from.sums), Real(1));
}

}  // namespace percept::cuda::bilinear
