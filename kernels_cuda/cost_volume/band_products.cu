// Dot products at fixed shifts on tensor cores (band.cuh), straight from rows of NCHW.
//
// A unit is a warp's 16 pixels by 16 columns of one row of f2. A warp holds up to twelve: the whole
// stretch of as many rows as fit. The block streams its pixels and the region of f2 that its warps
// need through shared memory, one step of channels at a time. Each warp then takes the band out of
// its sums through shared memory, which turns diagonals into rows of the result.
#include <limits>

#include "kernels_cuda/cost_volume/band.cuh"
#include "kernels_cuda/tensor_core.cuh"

namespace percept::cuda {
namespace {

using dispatch::ceil_div;

constexpr int kUnits = 12;  // 96 registers
constexpr int kLongestStretch = 96;
constexpr int kStages = 4;

// A stage is [channel][column]: the warps' pixels, then the region row by row. This many columns
// keep two blocks on a multiprocessor, and give each quad of them a thread of its own.
constexpr int kPixelColumns = kBandWarps * kWarpPixels;
constexpr int kMostColumns = 640;
constexpr int kPitch = transposed_pitch(kMostColumns);
constexpr int kSharedBytes = kStages * kPitch * 32;
static_assert(kMostColumns / kQuad <= kBandThreads);

// A warp's sums for one row of f2, as [pixel][column].
constexpr int kSumPitch = kLongestStretch + 4;
static_assert(kPixelColumns * kSumPitch * sizeof(float) <= kSharedBytes);

struct BandParams : dispatch::ShiftedProductsArgs {
  BandGrid grid;
  int group_shifts, group_rows, units_per_row;
  Extent shift_groups, row_groups;
  Extent region_quads;  // per row
  int region_rows;
  int unit_columns[kUnits];  // from the warp's first
};

// Row t of f2 is shift t of a warp's upper pixels, and shift t - 1 of its lower ones.
struct Block {
  BandTile tile;
  int first_t, rows, first_shift, shifts;
  int region_y, region_x;

  __device__ __forceinline__ explicit Block(const BandParams& p) {
    unsigned block = blockIdx.x;
    first_shift = p.shift_groups.peel(block) * p.group_shifts;
    first_t = p.row_groups.peel(block) * p.group_rows;
    tile = p.grid.tile(block);
    shifts = min(p.group_shifts, p.shifts.x.count - first_shift);
    rows = min(p.group_rows, p.shifts.y.count + p.grid.warp_rows - 1 - first_t);
    region_y = tile.y + p.shifts.y[first_t];
    region_x = tile.x + floor_to_quad(p.shifts.x[first_shift]);
  }
};

// In rows and columns of the tile.
__device__ __forceinline__ int2 corner_of(const BandGrid& grid, int warp) {
  return make_int2(warp % grid.warps_across * grid.warp_columns, warp / grid.warps_across * grid.warp_rows);
}

// Each thread copies the same quad of every channel. Quads outside the image are not copied:
// columns do not mix, and their products are never looked at.
template <class T, bool Whole>
class ColumnStream {
 public:
  __device__ __forceinline__ ColumnStream(const BandParams& p, const Block& block) : p_(p) {
    const int column = threadIdx.x * kQuad;
    const bool is_pixel = column < kPixelColumns;
    int y, row;
    if (is_pixel) {
      const int2 corner = corner_of(p.grid, column / kWarpPixels);
      row = corner.y + p.grid.row_of(column % kWarpPixels);
      y = block.tile.y, x_ = block.tile.x + corner.x + p.grid.column_of(column % kWarpPixels);
    } else {
      unsigned quad = threadIdx.x - kPixelColumns / kQuad;
      y = block.region_y, x_ = block.region_x + p.region_quads.peel(quad) * kQuad;
      row = static_cast<int>(quad);
    }
    y += row * p.grid.row_step;
    const bool exists = (is_pixel || row < p.region_rows) && is_within(y, p.grid.height) &&
                        is_within(x_, p.grid.width);
    const dispatch::View<4>& map = is_pixel ? p.f1 : p.f2;
    row_ = map.at<const T>(block.tile.batch, 0, y) + x_;
    channel_stride_ = map.stride[1];
    channels_left_ = exists ? static_cast<int>(map.size[1]) : 0;
  }

  __device__ __forceinline__ static T* stage(int step) {
    return reinterpret_cast<T*>(shared_memory()) + step % kStages * kStepDepth<T> * kPitch;
  }

  __device__ __forceinline__ void fetch(int step) {
    T* target = stage(step) + threadIdx.x * kQuad;
    if (channels_left_ >= kStepDepth<T>) {
#pragma unroll
      for (int c = 0; c < kStepDepth<T>; ++c, row_ += channel_stride_) {
        stage_quad<Whole>(target + c * kPitch, row_, 0, Whole ? kQuad : p_.grid.width - x_);
      }
    } else if (channels_left_ > 0) {
#pragma unroll 1
      for (int c = 0; c < kStepDepth<T>; ++c) {
        const bool exists = c < channels_left_;
        stage_quad<Whole>(target + c * kPitch, exists ? row_ + c * channel_stride_ : row_, 0,
                          exists ? p_.grid.width - x_ : 0);
      }
    }
    channels_left_ -= kStepDepth<T>;
    commit_copies();
  }

 private:
  const BandParams& p_;
  const T* row_;
  std::int64_t channel_stride_;
  int x_, channels_left_;
};

// A bit for each unit of this warp that touches the image.
__device__ __forceinline__ unsigned live_units(const BandParams& p, const Block& block, int2 corner) {
  const int unit = threadIdx.x % kWarp, row = unit / p.units_per_row;
  const int x = block.region_x + corner.x + unit % p.units_per_row * 16;
  return __ballot_sync(kAllLanes,
                       row < block.rows && -16 < x && x < p.grid.width &&
                           is_within(block.region_y + (corner.y + row) * p.grid.row_step, p.grid.height));
}

template <class T>
__device__ __forceinline__ void write_bands(const BandParams& p, const Block& block, int warp,
                                            const Sums (&sums)[kUnits]) {
  float* matrix = reinterpret_cast<float*>(shared_memory()) + warp * kWarpPixels * kSumPitch;
  // Two lanes take turns at a pixel's shifts.
  const int pixel = threadIdx.x % kWarpPixels, parity = threadIdx.x % kWarp / kWarpPixels;
  const int2 corner = corner_of(p.grid, warp);
  const int y = block.tile.y + (corner.y + p.grid.row_of(pixel)) * p.grid.row_step;
  const int x = block.tile.x + corner.x + p.grid.column_of(pixel);
  const int step = p.shifts.x.step, shifted_x = x + p.shifts.x[block.first_shift + parity];
  const float* band = matrix + pixel * kSumPitch + skew_of(p.shifts.x) + p.grid.column_of(pixel) + parity * step;
  T* first_out = p.out.at<T>(block.tile.batch, 0, block.first_shift + parity, y, x);
  const auto scale = static_cast<float>(p.scale);

  for (int row = 0; row < block.rows; ++row) {
    __syncwarp();
#pragma unroll
    for (int unit = 0; unit < kUnits; ++unit) {
      const int along = unit - row * p.units_per_row;
      if (!is_within(along, p.units_per_row)) continue;
#pragma unroll
      for (int k = 0; k < 8; ++k) {
        matrix[Sums::column(k / 4, k % 4) * kSumPitch + 16 * along + Sums::row(k % 4)] =
            sums[unit].values[k / 4][k % 4];
      }
    }
    __syncwarp();
    const int i = block.first_t + row - p.grid.row_of(pixel);
    if (!is_within(i, p.shifts.y.count) || y >= p.grid.height || x >= p.grid.width) continue;
    const int shifted_width = is_within(y + p.shifts.y[i], p.grid.height) ? p.grid.width : 0;
    T* out = first_out + i * p.out.stride[1];
    for (int j = 0; j + parity < block.shifts; j += 2, out += 2 * p.out.stride[2]) {
      *out = T(is_within(shifted_x + j * step, shifted_width) ? scale * band[j * step] : 0.F);
    }
  }
}

template <class T, bool Whole>
__global__ void __launch_bounds__(kBandThreads, 2) band_products_kernel(const __grid_constant__ BandParams p) {
  if constexpr (kAmpere) {
    const Block block(p);
    const int warp = warp_in_block();
    const int2 corner = corner_of(p.grid, warp);
    const unsigned live = live_units(p, block, corner);
    const int first_column = kPixelColumns + corner.y * p.region_quads * kQuad + corner.x;
    const bool sees_image = block.region_y < p.grid.height &&
                            block.region_y + (p.region_rows - 1) * p.grid.row_step >= 0;
    const int steps = sees_image ? ceil_div(static_cast<int>(p.f1.size[1]), kStepDepth<T>) : 0;

    Sums sums[kUnits];
    ColumnStream<T, Whole> stream(p, block);
    for (int step = 0; sees_image && step < kStages - 1; ++step) stream.fetch(step);
    for (int step = 0; step < steps; ++step) {
      await_copies<kStages - 2>();
      __syncthreads();
      stream.fetch(step + kStages - 1);
      const T* stage = stream.stage(step);
      const auto pixels = load_transposed<Side::kRight>(stage + warp * kWarpPixels, kPitch);
#pragma unroll
      for (int unit = 0; unit < kUnits; ++unit) {
        if ((live >> unit & 1) == 0) continue;
        const T* columns = stage + first_column + p.unit_columns[unit];
        sums[unit].add_product(load_transposed<Side::kLeft>(columns, kPitch), pixels);
      }
    }
    __syncthreads();
    write_bands<T>(p, block, warp, sums);
  }
}

BandParams plan(const dispatch::ShiftedProductsArgs& args, int warps_across) {
  const BandGrid grid(args.f1, args.shifts.y, warps_across);
  const ShiftGroups groups(args.shifts.x, skew_of(args.shifts.x), grid.warp_columns, kLongestStretch, kLongestStretch);
  const int units_per_row = ceil_div(groups.stretch, 16);
  const int rows = args.shifts.y.count + grid.warp_rows - 1;
  const int row_groups = ceil_div(rows, kUnits / units_per_row), group_rows = ceil_div(rows, row_groups);
  const int region_columns = grid.tile_columns() - grid.warp_columns + 16 * units_per_row;
  BandParams params{args, grid, groups.size, group_rows, units_per_row, groups.count, row_groups,
                    region_columns / kQuad, grid.tile_rows() - grid.warp_rows + group_rows, {}};
  for (int unit = 0; unit < kUnits; ++unit) {
    params.unit_columns[unit] = unit / units_per_row * region_columns + unit % units_per_row * 16;
  }
  return params;
}

// What the blocks of one image read, counting a sector's worth for the ragged ends of each row.
double cost(const BandParams& p) {
  const int columns = p.region_quads * kQuad;
  if (kPixelColumns + p.region_rows * columns > kMostColumns) return std::numeric_limits<double>::infinity();
  return static_cast<double>(p.grid.tiles()) * (kPixelColumns + p.region_rows * (columns + 16));
}

}  // namespace

bool try_band_products(const dispatch::ShiftedProductsArgs& args, dispatch::Context& context) {
  if (!suits_bands(args.f1, args.shifts) || !use_tensor_cores(context, args.f1.dtype, args.f1.size[1])) {
    return false;
  }
  // One of these always fits kMostColumns.
  const BandParams params = std::min({plan(args, 1), plan(args, 2), plan(args, 4), plan(args, 8)},
                                     [](const auto& a, const auto& b) { return cost(a) < cost(b); });
  const Grid grid{args.f1.size[0] * params.grid.tiles() * params.row_groups * params.shift_groups,
                  kBandThreads, kSharedBytes};
  const bool whole = have_whole_quads(args.f1, args.f2);
  with_stored(args.f1.dtype, [&]<class T>(T) {
    if constexpr (kSuitsTensorCores<T>) {
      launch(context, whole ? band_products_kernel<T, true> : band_products_kernel<T, false>, grid, params);
    }
  });
  return true;
}

}  // namespace percept::cuda
