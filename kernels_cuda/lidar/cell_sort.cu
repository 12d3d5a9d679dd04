// A radix sort with two launches per digit and no memset, because at a sweep's size launches take
// longer than sorting. Two digits cover 512 x 512 pillars. CUB's sort wins only on millions of
// points.
#include "kernels_cuda/lidar/cell_sort.cuh"

#include <algorithm>
#include <bit>
#include <cub/block/block_scan.cuh>
#include <utility>

#include "dispatch/arithmetic.h"
#include "kernels_cuda/ptx.cuh"

namespace percept::cuda {
namespace {

using dispatch::ceil_div;
using Cell = std::uint64_t;

constexpr Cell kOutside = ~Cell{0};
constexpr int kDigitBits = 9, kBins = 1 << kDigitBits;
static_assert(kBins == Shares::kThreads);
constexpr int kPerThread = Shares::kPerThread, kTile = Shares::kTile;

struct SortParams {
  dispatch::VoxelizeArgs args;
  Shares shares;
  SortedPoints from, to;
  int* counts;  // [block][bin]
  int digit;
};

__device__ __forceinline__ int bin_of(Cell cell, int digit) {
  return static_cast<int>(cell >> digit * kDigitBits) & (kBins - 1);
}

__device__ __forceinline__ Cell cell_of(const dispatch::VoxelGrid& grid, const float* point) {
  int cell[3];
  bool inside = true;
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    const float position = grid.position(point[axis], axis);
    inside &= position >= 0 && position < grid.size[axis];
    cell[axis] = __float2int_rz(position);
  }
  return inside ? grid.key_of(cell[0], cell[1], cell[2]) : kOutside;
}

// A thread's k-th point of a tile. Each warp has a stretch of it.
__device__ __forceinline__ int in_tile(int k) {
  return (threadIdx.x / kWarp * kPerThread + k) * kWarp + threadIdx.x % kWarp;
}

// Counts the digits of a block's share. For the first digit, it finds the cells too.
template <bool First>
__global__ void __launch_bounds__(Shares::kThreads)
    count_kernel(const __grid_constant__ SortParams p) {
  allow_next_kernel();
  int* counts = reinterpret_cast<int*>(shared_memory());
  counts[threadIdx.x] = 0;
  __syncthreads();
  await_previous_kernel();
  const int end = p.shares.end(First ? p.args.count : *p.from.count);
  for (int tile = p.shares.first(); tile < end; tile += kTile) {
    float points[kPerThread][3];
    Cell cells[kPerThread];
#pragma unroll
    for (int k = 0; k < kPerThread; ++k) {
      const std::int64_t at = min(tile + in_tile(k), end - 1);
      if constexpr (First) {
        for (int i = 0; i < 3; ++i) points[k][i] = p.args.points[at * p.args.features + i];
      } else {
        cells[k] = p.from.cells[at];
      }
    }
#pragma unroll
    for (int k = 0; k < kPerThread; ++k) {
      const int at = tile + in_tile(k);
      if (at >= end) break;
      if (First) p.from.cells[at] = cells[k] = cell_of(p.args.grid, points[k]);
      if (First && at % kWarp == 0) p.from.marks[at / kWarp] = 0;
      if (cells[k] != kOutside) atomicAdd(counts + bin_of(cells[k], p.digit), 1);
    }
  }
  __syncthreads();
  p.counts[global_thread()] = counts[threadIdx.x];
}

// The lanes that take part and have this one's bin. By ballots, because __match_any_sync slows with
// each distinct value.
__device__ __forceinline__ unsigned lanes_alike(int bin, bool takes_part) {
  unsigned alike = __ballot_sync(kAllLanes, takes_part);
#pragma unroll
  for (int bit = 1; bit < kBins; bit *= 2) {
    const unsigned set = __ballot_sync(kAllLanes, (bin & bit) != 0);
    alike &= (bin & bit) != 0 ? set : ~set;
  }
  return alike;
}

using Scan = cub::BlockScan<int, Shares::kThreads, cub::BLOCK_SCAN_WARP_SCANS>;

struct MoveMemory {
  union {
    int places[Shares::kWarps][kBins];  // how many of a warp's points, and then where they start
    struct {
      Cell cells[kTile];
      int indices[kTile];
    } sorted;
  };
  int onward[kBins];  // from a place in the sorted tile to one in the result
  Scan::TempStorage scan;
};

// Sorts each tile in shared memory, so that a bin's points are written side by side. Besides its
// points, each thread looks after one bin.
__global__ void __launch_bounds__(Shares::kThreads)
    move_kernel(const __grid_constant__ SortParams p) {
  allow_next_kernel();
  await_previous_kernel();
  MoveMemory& shared = *reinterpret_cast<MoveMemory*>(shared_memory());
  const int own_bin = threadIdx.x;
  int in_earlier_blocks = 0, in_all = 0, next, total;
#pragma unroll 32
  for (int block = 0; block < p.shares.blocks; ++block) {
    const int count = p.counts[block * kBins + own_bin];
    in_all += count;
    if (block < blockIdx.x) in_earlier_blocks += count;
  }
  Scan(shared.scan).ExclusiveSum(in_all, next, total);
  next += in_earlier_blocks;
  if (global_thread() == 0) *p.to.count = total;

  const int end = p.shares.end(p.digit == 0 ? p.args.count : total);
  int* places = shared.places[threadIdx.x / kWarp];
  for (int tile = p.shares.first(); tile < end; tile += kTile) {
    Cell cells[kPerThread];
    int indices[kPerThread], ranks[kPerThread];
#pragma unroll
    for (int k = 0; k < kPerThread; ++k) {
      const int at = tile + in_tile(k);
      cells[k] = at < end ? p.from.cells[at] : kOutside;
      indices[k] = at < end && p.digit > 0 ? p.from.indices[at] : at;
    }
    __syncthreads();
    for (auto& of_warp : shared.places) of_warp[own_bin] = 0;
    __syncthreads();
#pragma unroll
    for (int k = 0; k < kPerThread; ++k) {
      const int bin = bin_of(cells[k], p.digit);
      const unsigned alike = lanes_alike(bin, cells[k] != kOutside);
      ranks[k] = places[bin] + __popc(alike & lanes_below());
      __syncwarp();
      if (alike >> threadIdx.x % kWarp == 1) places[bin] = ranks[k] + 1;  // the last of them
      __syncwarp();
    }
    __syncthreads();

    int in_bin = 0, place, in_grid;
    for (const auto& of_warp : shared.places) in_bin += of_warp[own_bin];
    Scan(shared.scan).ExclusiveSum(in_bin, place, in_grid);
    shared.onward[own_bin] = next - place;
    next += in_bin;
    for (auto& of_warp : shared.places) place += std::exchange(of_warp[own_bin], place);
    __syncthreads();
#pragma unroll
    for (int k = 0; k < kPerThread; ++k) ranks[k] += places[bin_of(cells[k], p.digit)];
    __syncthreads();
#pragma unroll
    for (int k = 0; k < kPerThread; ++k) {
      if (cells[k] == kOutside) continue;
      shared.sorted.cells[ranks[k]] = cells[k];
      shared.sorted.indices[ranks[k]] = indices[k];
    }
    __syncthreads();
#pragma unroll 4
    for (int i = threadIdx.x; i < in_grid; i += Shares::kThreads) {
      const Cell cell = shared.sorted.cells[i];
      const int at = i + shared.onward[bin_of(cell, p.digit)];
      p.to.cells[at] = cell;
      p.to.indices[at] = shared.sorted.indices[i];
    }
  }
}

}  // namespace

Shares::Shares(int points, const dispatch::Context& context)
    : per_block(
          dispatch::round_up(ceil_div(points, device_traits(context).multiprocessors), kTile)),
      blocks(ceil_div(points, per_block)) {}

SortedPoints sort_by_cell(const dispatch::VoxelizeArgs& args, const Shares& shares,
                          dispatch::Context& context) {
  const auto bits = static_cast<int>(std::bit_width(static_cast<Cell>(args.grid.volume() - 1)));
  const std::int64_t points = args.count;
  Cell* cells = context.scratch<Cell>(2 * points);
  int* indices = context.scratch<int>(2 * points + 1);
  const SortedPoints from{cells, indices, indices + 2 * points,
                          context.scratch<unsigned>(ceil_div(points, kWarp))};
  const SortedPoints to{cells + points, indices + points, from.count, from.marks};
  SortParams params{args, shares, from, to, context.scratch<int>(shares.blocks * kBins), 0};
  const Grid counting = shares.grid(kBins * sizeof(int));
  launch(context, count_kernel<true>, counting, params);
  while (true) {
    launch(context, move_kernel, shares.grid(sizeof(MoveMemory)).early(), params);
    std::swap(params.from, params.to);
    if (++params.digit * kDigitBits >= bits) return params.from;
    launch(context, count_kernel<false>, counting.early(), params);
  }
}

}  // namespace percept::cuda
