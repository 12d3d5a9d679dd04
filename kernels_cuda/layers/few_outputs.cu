// A convolution with few outputs and a stride of 1, on tensor cores. Each input pixel is multiplied
// once by a matrix that has a column for each tap and output, and a result is the sum of its
// neighbours' products. A block takes a region of the input, a row of 16 pixels for each warp, and
// gives the results whose windows lie inside it.
//
// The order of the depth is free as long as both operands agree, so a lane's vector of channels is
// its part of two products as it comes from memory.
#include <algorithm>

#include "kernels_cuda/layers/thin_convolution.cuh"
#include "kernels_cuda/tensor_core.cuh"

namespace percept::cuda::thin {
namespace {

constexpr int kRegionWidth = 16;  // the rows of a product
constexpr int kColumns = 8;       // of a product
// Few groups of columns take a single pass, and leave registers for two blocks of 12 rows.
constexpr int kFewGroups = 3, kLeastRows = 4;
template <int Groups>
constexpr int kMostRows = Groups <= kFewGroups ? 12 : 16;
// A chunk is a vector from each of a pixel's four lanes. A slab of them is in flight at once.
constexpr int kChunkVectors = 4, kSlabChunks = 4;

struct Params {
  Args args;
  Tiles tiles;
  Extent outputs, tile_width;
  Extent weight_pitch;  // in vectors: an odd number of chunks, against bank conflicts
  int vectors;          // of a pixel
  int columns;          // in whole passes
  int product_pitch;    // odd, likewise
};

// The vectors that a lane reads of its two pixels.
struct Pixels {
  const uint4* first[2];
  int ends[2];  // 0 in the padding
};

template <class T>
struct Slab {
  Vector<std::uint32_t> chunks[kSlabChunks][2];

  __device__ __forceinline__ Slab(const Pixels& pixels, int first) {
#pragma unroll
    for (int i = 0; i < 2 * kSlabChunks; ++i) {
      const int vector = first + i / 2 * kChunkVectors;
      chunks[i / 2][i % 2] =
          load_vector<std::uint32_t>(pixels.first[i % 2] + vector, vector < pixels.ends[i % 2]);
    }
  }

  // `weights` is the lane's first vector in its column of the first group.
  template <int Groups>
  __device__ __forceinline__ void multiply(const uint4* weights, int pitch, int vectors,
                                           float (&sums)[Groups][4]) const {
    using A = Fragment<T, Operand::kA>;
#pragma unroll
    for (int i = 0; i < kSlabChunks; ++i, weights += kChunkVectors) {
      if (i * kChunkVectors >= vectors) break;
      const auto &upper = chunks[i][0], &lower = chunks[i][1];
      const A a[] = {A({upper[0], lower[0], upper[1], lower[1]}),
                     A({upper[2], lower[2], upper[3], lower[3]})};
#pragma unroll
      for (int group = 0; group < Groups; ++group) {
        const Fragment<T, Operand::kB> b(
            load_vector<std::uint32_t>(weights + group * kColumns * pitch).lanes);
#pragma unroll
        for (int k = 0; k < 2; ++k) mma(sums[group], a[k], b, k);
      }
    }
  }
};

__device__ __forceinline__ void stage_weights(const Params& p, uint4* weights) {
  const auto* source = static_cast<const uint4*>(p.args.weight.data);
  const int used = p.args.taps() * p.outputs;
  for (int i = threadIdx.x; i < p.columns * p.weight_pitch; i += blockDim.x) {
    unsigned column = i;
    const int vector = p.weight_pitch.peel(column);
    const bool valid = static_cast<int>(column) < used && vector < p.vectors;
    stage(weights + i, source + (valid ? column * p.vectors + vector : 0), valid);
  }
}

// The window's size is an argument, so that the loops unroll where it is a constant.
template <class T>
__device__ __forceinline__ void add_taps(const Params& p, Tiles::Corner corner, int height,
                                         int width, const float* products, const float* biases) {
  const Args& args = p.args;
  for (int i = threadIdx.x; i < p.tiles.height * p.tiles.width * p.outputs; i += blockDim.x) {
    unsigned rest = i;
    const int output = p.outputs.peel(rest), x = p.tile_width.peel(rest), y = rest;
    if (corner.y + y >= args.out_height() || corner.x + x >= args.out_width()) continue;
    float sum[] = {biases[output]};
    for (int ky = 0; ky < height; ++ky) {
      const float* row = products + ((y + ky) * kRegionWidth + x) * p.product_pitch +
                         ky * width * p.outputs + output;
      for (int kx = 0; kx < width; ++kx) sum[0] += row[kx * (p.product_pitch + p.outputs)];
    }
    activate(args, sum);
    *args.out.at<T>(corner.image, output, corner.y + y, corner.x + x) = T(sum[0]);
  }
}

// A pass over the channels gives Groups times eight columns.
template <class T, int Groups>
__global__ void __launch_bounds__(kMostRows<Groups>* kWarp,
                                  sizeof(T) == 2 && Groups <= kFewGroups ? 2 : 1)
    few_outputs_kernel(const __grid_constant__ Params p) {
  if constexpr (kAmpere) {
    const Args& args = p.args;
    auto* biases = reinterpret_cast<float*>(shared_memory());
    auto* weights = reinterpret_cast<uint4*>(biases + dispatch::kFewChannels);
    auto* products = reinterpret_cast<float*>(weights + p.columns * p.weight_pitch);
    const auto corner = p.tiles.corner(blockIdx.x);
    const int row = warp_in_block(), y = corner.y - args.padding_y + row;
    Pixels pixels;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int x = corner.x - args.padding_x + FragmentC::row(2 * i);
      const bool inside = is_within(y, args.height()) && is_within(x, args.width());
      pixels.first[i] =
          in_register(reinterpret_cast<const uint4*>(args.input.at<T>(corner.image, 0, y, x)) +
                      fragment_word());
      pixels.ends[i] = inside ? p.vectors - fragment_word() : 0;
    }

    griddepcontrol_wait();
    stage_weights(p, weights);
#pragma unroll 1
    for (int column = 0; column < p.columns; column += Groups * kColumns) {
      const uint4* own = weights + (column + fragment_row()) * p.weight_pitch + fragment_word();
      float sums[Groups][4] = {};
#pragma unroll 1
      for (int first = 0; first < p.vectors; first += kSlabChunks * kChunkVectors) {
        const Slab<T> slab(pixels, first);
        if (first == 0 && column == 0) {  // so that all the first loads are in flight together
          if (threadIdx.x < dispatch::kFewChannels)
            biases[threadIdx.x] = bias_of(args, threadIdx.x);
          await_staged();
        }
        slab.multiply(own + first, p.weight_pitch, p.vectors - first, sums);
      }
#pragma unroll
      for (int i = 0; i < 4 * Groups; ++i) {
        products[(row * kRegionWidth + FragmentC::row(i % 4)) * p.product_pitch + column +
                 FragmentC::column(i / 4, i % 4)] = sums[i / 4][i % 4];
      }
      if constexpr (Groups <= kFewGroups) break;
    }
    __syncthreads();
    if (args.kernel_height() == 3 && args.kernel_width() == 3) {
      add_taps<T>(p, corner, 3, 3, products, biases);
    } else {
      add_taps<T>(p, corner, args.kernel_height(), args.kernel_width(), products, biases);
    }
  }
}

template <class T, int Groups>
bool try_with(const Args& args, dispatch::Context& context) {
  Params p{};
  p.args = args;
  p.outputs = args.outputs();
  p.vectors = args.inputs() / kPerVector<T>;
  p.weight_pitch = (ceil_div(p.vectors, kChunkVectors) | 1) * kChunkVectors;
  p.columns = round_up(args.taps() * args.outputs(), Groups * kColumns);
  p.product_pitch = p.columns + 1;
  p.tile_width = kRegionWidth + 1 - args.kernel_width();

  // A taller region has less halo, and a lower one spreads better. Take the height that leaves the
  // busiest multiprocessor the least to read, with the weights counting as their columns' pixels.
  const DeviceTraits& device = device_traits(context);
  Grid grid{};
  std::int64_t least = 0;
  for (int rows = std::max(kLeastRows, args.kernel_height()); rows <= kMostRows<Groups>; ++rows) {
    const std::int64_t bytes =
        std::int64_t{p.columns} * p.weight_pitch * kVectorBytes +
        (rows * kRegionWidth * p.product_pitch + dispatch::kFewChannels) * int{sizeof(float)};
    if (bytes > device.shared_bytes) break;
    const Tiles tiles(args, rows + 1 - args.kernel_height(), p.tile_width);
    const std::int64_t cost =
        ceil_div(tiles.count, device.multiprocessors) * (rows * kRegionWidth + p.columns);
    if (grid.blocks > 0 && cost >= least) continue;
    least = cost, p.tiles = tiles;
    grid = {tiles.count, rows * kWarp, static_cast<int>(bytes)};
  }
  if (grid.blocks == 0) return false;
  launch(context, few_outputs_kernel<T, Groups>, grid.early(), p);
  return true;
}

}  // namespace

bool try_few_outputs(const Args& args, dispatch::Context& context) {
  if (!has_tensor_cores(context, args.out.dtype) || args.stride_y > 1 || args.stride_x > 1 ||
      args.kernel_width() > kRegionWidth / 2) {
    return false;
  }
  return with_type(args, [&]<class T>(T) {
    if (!has_vectors_along(args.input, 1, kPerVector<T>) ||
        !has_vectors_along(args.weight, 1, kPerVector<T>) || args.inputs() > kMostDepth<T>) {
      return false;
    }
    // These fit 3x3 with one, two, four and six outputs. Up to ten groups take two passes of five.
    const int groups = ceil_div(args.taps() * args.outputs(), kColumns);
    if (groups <= 2) return try_with<T, 2>(args, context);
    if (groups == 3) return try_with<T, 3>(args, context);
    if (groups == 6 || groups == 7 || groups > 10) return try_with<T, 7>(args, context);
    return try_with<T, 5>(args, context);
  });
}

}  // namespace percept::cuda::thin
