// The gradients of the shifted products on tensor cores (band.cuh): the forward product transposed.
//
// A pass is one row of the source and one group of shifts. Each warp writes the weights of its 16
// pixels onto the band of a matrix in shared memory, whose other entries stay 0 from pass to pass,
// and multiplies a slab of channels of its stretch by it. The next pass's row and weights are on
// their way meanwhile.
#include "kernels_cuda/cost_volume/band.cuh"
#include "kernels_cuda/tensor_core.cuh"

namespace percept::cuda {
namespace {

using dispatch::ceil_div;
using dispatch::Gather;
using dispatch::round_up;

constexpr int kLongestStretch = 48;
constexpr int kWeightsPerLane = 12;  // two lanes share a pixel
constexpr int kMostSlabUnits = 4;    // of 16 channels

template <class T>
constexpr int kBandPitch = kLongestStretch + kPerVector<T>;

struct GatherParams {
  Gather gathers[2];
  BandGrid grid;
  Extent count, slabs, row_quads;
  int slab;  // channels
  int group_shifts, groups, stretch;
  int row_pitch;
  float scale;
};

// Row t of the source is shift t of a warp's upper pixels, and shift t - 1 of its lower ones.
struct Pass {
  int t, first_shift;

  __device__ __forceinline__ Pass next(const GatherParams& p) const {
    const int shift = first_shift + p.group_shifts;
    return shift < p.groups * p.group_shifts ? Pass{t, shift} : Pass{t + 1, 0};
  }
};

template <class T, bool Whole>
class BandGather {
 public:
  __device__ __forceinline__ BandGather(const GatherParams& p, const Gather& gather, int first_channel, BandTile tile)
      : p_(p),
        gather_(gather),
        tile_(tile),
        first_channel_(first_channel),
        channels_(min(p.slab, static_cast<int>(gather.source.size[1]) - first_channel)),
        warp_column_(warp_in_block() * p.grid.warp_columns),
        band_(reinterpret_cast<T*>(shared_memory()) + warp_in_block() * kWarpPixels * kBandPitch<T>),
        stages_(reinterpret_cast<T*>(shared_memory()) + kBandWarps * kWarpPixels * kBandPitch<T>) {}

  __device__ __forceinline__ void run() {
    for (int i = lane() * kPerVector<T>; i < kWarpPixels * kBandPitch<T>; i += kWarp * kPerVector<T>) {
      store_vector(band_ + i, Vector<T>{});
    }
    dispatch::ShiftAxis rows = gather_.shifts.y;
    rows.count += p_.grid.warp_rows - 1;
    const int end = rows.count_below(p_.grid.height - tile_.y);
    Pass pass{rows.count_below(-tile_.y), 0};
    if (pass.t < end) fetch(pass, 0);
    for (int stage = 0; pass.t < end; stage ^= 1) {
      await_copies<0>();
      __syncthreads();
      lay_out_weights();
      const Pass next = pass.next(p_);
      if (next.t < end) fetch(next, stage ^ 1);
      __syncwarp();
      multiply(pass, stage);
      pass = next;
    }
    write();
  }

 private:
  __device__ __forceinline__ static int lane() { return threadIdx.x % kWarp; }
  __device__ __forceinline__ static int pixel() { return lane() % kWarpPixels; }
  __device__ __forceinline__ static int parity() { return lane() / kWarpPixels; }

  __device__ __forceinline__ int region_x(Pass pass) const {
    return tile_.x + floor_to_quad(gather_.shifts.x[pass.first_shift]);
  }

  __device__ __forceinline__ void fetch(Pass pass, int stage) {
    const BandGrid& grid = p_.grid;
    const int source_y = tile_.y + gather_.shifts.y[pass.t];

    // Weights of pixels that the shift takes out of the image are 0, whatever the gradient holds.
    const int i = pass.t - grid.row_of(pixel());
    const int y = tile_.y + grid.row_of(pixel()) * grid.row_step;
    const int x = tile_.x + warp_column_ + grid.column_of(pixel());
    const int first = pass.first_shift + parity(), step = 2 * gather_.shifts.x.step;
    const int shifted_x = x + gather_.shifts.x[first];
    const bool exists = is_within(i, gather_.shifts.y.count) && y < grid.height && x < grid.width;
    const int shifts = exists ? min(pass.first_shift + p_.group_shifts, gather_.shifts.x.count) - first : 0;
    const bool at_source = gather_.weights_at_source;
    const T* weight = gather_.weights.at<const T>(tile_.batch, i, first, at_source ? source_y : y) +
                      (at_source ? shifted_x : x);
    const std::int64_t stride = 2 * gather_.weights.stride[2] + (at_source ? step : 0);
#pragma unroll
    for (int k = 0; k < kWeightsPerLane; ++k, weight += stride) {
      weights_[k] = 2 * k < shifts && is_within(shifted_x + k * step, grid.width) ? *weight : T{};
    }

    unsigned channel = threadIdx.x;
    const int column = p_.row_quads.peel(channel) * kQuad;
    const int channels_at_once = p_.row_quads.quotient(kBandThreads);
    if (channel < static_cast<unsigned>(channels_at_once)) {
      const T* row = gather_.source.at<const T>(tile_.batch, first_channel_ + channel, source_y);
      T* target = stages_ + (stage * p_.slab + channel) * p_.row_pitch + column;
      const int from = region_x(pass) + column;
      for (int c = channel; c < channels_; c += channels_at_once) {
        stage_quad<Whole>(target, row, from, grid.width);
        row += channels_at_once * gather_.source.stride[1];
        target += channels_at_once * p_.row_pitch;
      }
    }
    commit_copies();
  }

  __device__ __forceinline__ void lay_out_weights() const {
    const int step = gather_.shifts.x.step;
    T* entry = band_ + pixel() * kBandPitch<T> + skew_of(gather_.shifts.x) + p_.grid.column_of(pixel()) + parity() * step;
#pragma unroll
    for (int k = 0; k < kWeightsPerLane; ++k) {
      if (2 * k + parity() < p_.group_shifts) entry[2 * k * step] = weights_[k];
    }
  }

  // Channels past the last hold anything: channels do not mix.
  __device__ __forceinline__ void multiply(Pass pass, int stage) {
    const T* stretch = stages_ + stage * p_.slab * p_.row_pitch + warp_column_;
    const int first_x = region_x(pass) + warp_column_;
    const int end = min(p_.stretch, p_.grid.width - first_x);
    for (int depth = max(0, -first_x) & -kStepDepth<T>; depth < end; depth += kStepDepth<T>) {
      const auto band = load_fragment<Side::kRight>(band_ + depth, kBandPitch<T>);
#pragma unroll
      for (int unit = 0; unit < kMostSlabUnits; ++unit) {
        if (16 * unit >= channels_) break;
        const T* channels = stretch + 16 * unit * p_.row_pitch + depth;
        sums_[unit].add_product(load_fragment<Side::kLeft>(channels, p_.row_pitch), band);
      }
    }
  }

  __device__ __forceinline__ void write() const {
    const BandGrid& grid = p_.grid;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int first_pixel = Sums::column(half, 0);
      const int y = tile_.y + grid.row_of(first_pixel) * grid.row_step;
      const int x = tile_.x + warp_column_ + grid.column_of(first_pixel);
      if (y >= grid.height || x >= grid.width) continue;
      T* out = gather_.target.at<T>(tile_.batch, first_channel_ + Sums::row(0), y) + x;
#pragma unroll
      for (int eighth = 0; eighth < 2 * kMostSlabUnits; ++eighth, out += 8 * gather_.target.stride[1]) {
        if (8 * eighth + Sums::row(0) >= channels_) break;
        const float* sums = sums_[eighth / 2].values[half] + eighth % 2 * 2;
        const Vector<T, 2> pair{{T(p_.scale * sums[0]), T(p_.scale * sums[1])}};
        if constexpr (Whole) {
          store_vector(out, pair);
        } else {
          out[0] = pair[0];
          if (x + 1 < grid.width) out[1] = pair[1];
        }
      }
    }
  }

  const GatherParams& p_;
  const Gather& gather_;
  const BandTile tile_;
  const int first_channel_, channels_, warp_column_;
  T *const band_, *const stages_;
  T weights_[kWeightsPerLane];
  Sums sums_[kMostSlabUnits];
};

template <class T, bool Whole>
__global__ void __launch_bounds__(kBandThreads, 2) band_gather_kernel(const __grid_constant__ GatherParams p) {
  if constexpr (kAmpere) {
    unsigned block = blockIdx.x;
    const int first_channel = p.slabs.peel(block) * p.slab;
    const Gather& gather = p.gathers[p.count.peel(block)];
    BandGather<T, Whole>(p, gather, first_channel, p.grid.tile(block)).run();
  }
}

}  // namespace

bool try_band_gather(const dispatch::ShiftedProductsBackwardArgs& args, dispatch::Context& context) {
  if (!suits_bands(args.f1, args.shifts)) return false;
  const BandGrid grid(args.f1, args.shifts.y, kBandWarps);
  const int skew = std::max(skew_of(args.shifts.x), skew_of(args.shifts.x.mirrored()));
  const ShiftGroups groups(args.shifts.x, skew, grid.warp_columns, kLongestStretch, 2 * kWeightsPerLane);
  const std::int64_t depth = std::int64_t{args.shifts.y.count} * groups.count * groups.stretch;
  if (!use_tensor_cores(context, args.f1.dtype, depth)) return false;

  with_stored(args.f1.dtype, [&]<class T>(T) {
    if constexpr (kSuitsTensorCores<T>) {
      const int stretch = round_up(groups.stretch, kStepDepth<T>);
      const int columns = grid.tile_columns() - grid.warp_columns + stretch;
      const int row_pitch = (columns / kPerVector<T> | 1) * kPerVector<T>;
      const auto shared_bytes = [&](int slab) -> int {
        return (kBandWarps * kWarpPixels * kBandPitch<T> + 2 * slab * row_pitch) * sizeof(T);
      };
      int slab = 16 * std::min<int>(kMostSlabUnits, ceil_div(args.f1.size[1], 16));
      while (shared_bytes(slab) > device_traits(context).shared_bytes) slab -= 16;

      GatherParams params{{}, grid, {}, ceil_div(args.f1.size[1], slab), columns / kQuad, slab, groups.size,
                          groups.count, stretch, row_pitch, static_cast<float>(args.scale)};
      params.count = args.list(params.gathers);
      const bool whole = have_whole_quads(args.f1, args.f2, args.grad_f1, args.grad_f2);
      launch(context, whole ? band_gather_kernel<T, true> : band_gather_kernel<T, false>,
             {args.f1.size[0] * grid.tiles() * params.count * params.slabs, kBandThreads, shared_bytes(slab)}, params);
    }
  });
  return true;
}

}  // namespace percept::cuda
