// Sorts points by their cell of a grid, and keeps their order within a cell.
#pragma once

#include <cstdint>

#include "dispatch/stubs/lidar/voxelize.h"
#include "kernels_cuda/runtime.cuh"

namespace percept::cuda {

// Gives each block of a grid one stretch of the points. The blocks are few, so that each can add up
// what all others have counted.
struct Shares {
  static constexpr int kWarps = 16, kThreads = kWarps * kWarp;
  static constexpr int kPerThread = 8, kTile = kPerThread * kThreads;

  int per_block;  // whole tiles
  int blocks;

  Shares(int points, const dispatch::Context& context);

  Grid grid(int shared_bytes) const { return {blocks, kThreads, shared_bytes}; }
  __device__ __forceinline__ int first() const { return blockIdx.x * per_block; }
  __device__ __forceinline__ int end(int points) const { return min(first() + per_block, points); }
};

struct SortedPoints {
  std::uint64_t* cells;
  int* indices;
  int* count;       // of the points in the grid; the others are left out
  unsigned* marks;  // for the caller: a bit for each point, cleared on the way
};

// Ends with a kernel that allows the next to start early.
SortedPoints sort_by_cell(const dispatch::VoxelizeArgs& args, const Shares& shares,
                          dispatch::Context& context);

}  // namespace percept::cuda
