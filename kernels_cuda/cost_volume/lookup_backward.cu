// The features' gradients of the window lookup on CUDA.
//
// A block spreads the gradient of its tile's taps (tile.cuh) back over the spans. Laid out over
// the tile's region, those weights are a matrix W[pixel][point], and the gradients are the forward
// product transposed twice: W * points for the pixels, W^T * pixels for the points. The region goes
// by in passes of 64 points, once per slab of channels. Scattered tiles go pixel by pixel.
#include <bit>
#include <utility>

#include "dispatch/stubs/cost_volume/lookup.h"
#include "kernels_cuda/cost_volume/accumulator.cuh"
#include "kernels_cuda/cost_volume/tile.cuh"
#include "kernels_cuda/runtime.cuh"
#include "kernels_cuda/storage.cuh"
#include "kernels_cuda/tensor_core.cuh"

namespace percept::cuda {
namespace {

using dispatch::lookup_backward_stub;

struct BackwardParams {
  LookupPlan plan;
  dispatch::View<6> grad;
  Accumulator f1, levels[dispatch::kMaxLevels];
};

// The transpose of the blend. Ends with a barrier.
template <class T, class Real>
__device__ __forceinline__ void spread(const BackwardParams& p, const Tile& tile,
                                       const Spans<Real>& spans) {
  const dispatch::WindowAxis y = p.plan.window.y, x = p.plan.window.x;
  const int pixel = threadIdx.x % kTilePixels;
  const int columns = p.plan.f1.contains(tile.row(pixel), tile.column(pixel)) ? tile.taps_x : 0;
  const Real fy = spans.placements.fy[pixel], fx = spans.placements.fx[pixel];
  // A tap's right points may be its neighbour's left ones, so the two sides take turns.
  for (int right = 0; right <= int{x.blends}; ++right) {
    for (int j = threadIdx.x / kTilePixels; j < columns; j += kThreadsPerPixel) {
      const T* grad = tile.in_volume<const T>(p.grad, pixel, j);
      Real* weight = spans.values + pixel * p.plan.span_pitch + j * x.dilation + right;
      constexpr int kInFlight = 9;
      for (int first = 0; first < tile.taps_y; first += kInFlight) {
        T taps[kInFlight];
#pragma unroll
        for (int i = 0; i < kInFlight; ++i) {
          taps[i] = grad[min(first + i, tile.taps_y - 1) * p.grad.stride[2]];
        }
#pragma unroll
        for (int i = 0; i < kInFlight; ++i, weight += y.dilation * tile.span_x) {
          if (first + i >= tile.taps_y) break;
          const Real share = Real(taps[i]) * (right != 0 ? fx : 1 - fx);
          weight[0] += share * (1 - fy);
          if (y.blends) weight[tile.span_x] += share * fy;
        }
      }
    }
    __syncthreads();
  }
}

// Both products are 64 rows by a slab. A warp takes 16 rows by half the slab.
template <class T>
class SharedBackward {
 public:
  static constexpr int kRows = kTilePixels;
  static constexpr int kSlabVectors = 16;
  static constexpr int kSlab = kSlabVectors * kPerVector<T>;
  static constexpr int kSlabPitch = transposed_pitch(kSlab), kWeightPitch = transposed_pitch(kRows);
  static constexpr int kBytes = kRows * (2 * kSlabPitch + kWeightPitch) * sizeof(T);

  __device__ __forceinline__ SharedBackward(const BackwardParams& p, const Tile& tile,
                                            const Region& region, const Spans<float>& spans)
      : p_(p),
        tile_(tile),
        region_(region),
        spans_(spans),
        pixels_(reinterpret_cast<T*>(spans.end)),
        points_(pixels_ + kRows * kSlabPitch),
        weights_(points_ + kRows * kSlabPitch),
        first_row_(warp_in_block() / 2 * 16),
        first_column_(warp_in_block() % 2 * (kSlab / 2)) {}

  __device__ __forceinline__ void run() const {
    const Accumulator& level = p_.levels[tile_.level];
    const Adder<float> to_pixels(p_.f1), to_points(level);
    const auto pixel_at = [&](int row) { return make_int2(tile_.column(row), tile_.row(row)); };
    for (int slab = 0; slab < p_.plan.vectors * kPerVector<T>; slab += kSlab) {
      Sums pixel_sums[kWarpUnits];
      for (int pass = 0; pass < region_.points(); pass += kRows) {
        const auto point_at = [&](int row) { return region_.point(pass + row); };
        const int points = min(kRows, region_.points() - pass);
        if (pass == 0) fetch(p_.plan.f1, pixel_at, slab, pixels_);
        commit_copies();
        fetch(p_.plan.levels[tile_.level], point_at, slab, points_);
        commit_copies();
        lay_out_weights(pass);

        // The points' gradient does not need the points, which are still on their way.
        await_copies<1>();
        __syncthreads();
        if (to_points.is_wanted() && first_row_ < points) {
          Sums point_sums[kWarpUnits];
#pragma unroll
          for (int depth = 0; depth < kRows; depth += kStepDepth<T>) {
            const T* weights = weights_ + depth * kWeightPitch + first_row_;
            multiply(load_transposed<Side::kLeft>(weights, kWeightPitch), pixels_, depth,
                     point_sums);
          }
          add(point_sums, to_points, level, point_at, slab);
        }

        await_copies<0>();
        __syncthreads();
#pragma unroll 2
        for (int depth = 0; to_pixels.is_wanted() && depth < points; depth += kStepDepth<T>) {
          const T* weights = weights_ + first_row_ * kWeightPitch + depth;
          multiply(load_fragment<Side::kLeft>(weights, kWeightPitch), points_, depth, pixel_sums);
        }
        __syncthreads();
      }
      if (to_pixels.is_wanted()) add(pixel_sums, to_pixels, p_.f1, pixel_at, slab);
    }
  }

 private:
  static constexpr int kWarpUnits = kSlab / 2 / 16;

  // Rows outside the map are zeros: a weight of 0 would not cancel a stray NaN.
  template <class At>
  __device__ __forceinline__ void fetch(const PixelMap& map, const At& at, int slab,
                                        T* rows) const {
    const int column = threadIdx.x % kSlabVectors, vector = slab / kPerVector<T> + column;
#pragma unroll
    for (int k = 0; k < kRows * kSlabVectors / kTileThreads; ++k) {
      const int row = threadIdx.x / kSlabVectors + k * (kTileThreads / kSlabVectors);
      const int2 where = at(row);
      const bool valid = vector < p_.plan.vectors && map.contains(where.y, where.x);
      copy_async(rows + row * kSlabPitch + column * kPerVector<T>,
                 valid ? map.at(tile_.batch, where.y, where.x) + vector * kVectorBytes : map.data,
                 valid);
    }
  }

  __device__ __forceinline__ void lay_out_weights(int pass) const {
    const int column = threadIdx.x % kRows;
    const int2 point = region_.point(pass + column);
#pragma unroll
    for (int k = 0; k < kTilePixels * kRows / kTileThreads; ++k) {
      const int pixel = threadIdx.x / kRows + k * (kTileThreads / kRows);
      const int2 origin = spans_.placements.origin[pixel];
      const bool inside = tile_.spans(origin, point);
      const float weight =
          spans_.values[inside ? pixel * p_.plan.span_pitch + tile_.rank(point) - tile_.rank(origin)
                               : 0];
      weights_[pixel * kWeightPitch + column] = T(inside ? weight : 0.F);
    }
  }

  __device__ __forceinline__ void multiply(const Fragment<T, Side::kLeft>& weights, const T* rows,
                                           int depth, Sums (&sums)[kWarpUnits]) const {
#pragma unroll
    for (int unit = 0; unit < kWarpUnits; ++unit) {
      const T* features = rows + depth * kSlabPitch + first_column_ + 16 * unit;
      sums[unit].add_product(weights, load_transposed<Side::kRight>(features, kSlabPitch));
    }
  }

  template <class At>
  __device__ __forceinline__ void add(const Sums (&sums)[kWarpUnits], const Adder<float>& adder,
                                      const Accumulator& to, const At& at, int slab) const {
#pragma unroll
    for (int i = 0; i < 4; i += 2) {
      const int2 where = at(first_row_ + Sums::row(i));
      if (!to.contains(where.y, where.x)) continue;
      const std::int64_t pixel = to.pixel(tile_.batch, where.y, where.x);
#pragma unroll
      for (int eighth = 0; eighth < 2 * kWarpUnits; ++eighth) {
        const int channel = slab + first_column_ + Sums::column(eighth, 0);
        const float* pair = sums[eighth / 2].values[eighth % 2] + i;
        // The corners of a region lie in no span, and atomics are what this kernel waits for.
        if (channel < to.channels && (pair[0] != 0 || pair[1] != 0)) {
          adder.add(pixel + channel, pair[0], pair[1]);
        }
      }
    }
  }

  const BackwardParams& p_;
  const Tile& tile_;
  const Region& region_;
  const Spans<float>& spans_;
  T *pixels_, *points_, *weights_;
  int first_row_, first_column_;
};

// A warp takes a pixel, and each lane two channels at a time.
template <class T, class Real>
__device__ __forceinline__ void scattered_backward(const BackwardParams& p, const Tile& tile,
                                                   const Spans<Real>& spans) {
  const PixelMap& map = p.plan.levels[tile.level];
  const Accumulator& level = p.levels[tile.level];
  const Adder<Real> to_pixels(p.f1), to_points(level);
  for (int pixel = threadIdx.x / kWarp; pixel < kTilePixels; pixel += kTileWarps) {
    const int2 origin = spans.placements.origin[pixel];
    const int top = max(origin.y, 0), bottom = min(origin.y + tile.span_y, map.height);
    const int left = max(origin.x, 0), right = min(origin.x + tile.span_x, map.width);
    if (bottom <= top || right <= left) continue;
    const int y = tile.row(pixel), x = tile.column(pixel);
    for (int c = threadIdx.x % kWarp * 2; c < p.plan.vectors * kPerVector<T>; c += 2 * kWarp) {
      const auto own = load_vector<T, 2>(p.plan.f1.at(tile.batch, y, x) + c * sizeof(T));
      Real sum[2] = {};
      for (int row = top; row < bottom; ++row) {
        const Real* weights =
            spans.values + pixel * p.plan.span_pitch + (row - origin.y) * tile.span_x;
        // Two loops, so that the loads need not wait behind the atomics.
        for (int column = left; to_pixels.is_wanted() && column < right; ++column) {
          const auto point = load_vector<T, 2>(map.at(tile.batch, row, column) + c * sizeof(T));
          sum[0] += weights[column - origin.x] * Real(point[0]);
          sum[1] += weights[column - origin.x] * Real(point[1]);
        }
        for (int column = left; to_points.is_wanted() && column < right; ++column) {
          const Real weight = weights[column - origin.x];
          to_points.add(level.pixel(tile.batch, row, column) + c, weight * Real(own[0]),
                        weight * Real(own[1]));
        }
      }
      if (to_pixels.is_wanted()) to_pixels.add(p.f1.pixel(tile.batch, y, x) + c, sum[0], sum[1]);
    }
  }
}

template <class T>
__global__ void __launch_bounds__(kTileThreads, kTileBlocksPerMultiprocessor)
    lookup_backward_kernel(const __grid_constant__ BackwardParams p) {
  const Tile tile(p.plan, blockIdx.x);
  const Spans<RealOf<T>> spans(p.plan);
  spans.clear();
  const Region region = tile.place(p.plan, spans.placements);
  if (region.width == 0) return;
  spread<T>(p, tile, spans);
  if constexpr (kAmpere && kSuitsTensorCores<T>) {
    if (tile.shares(region)) return SharedBackward<T>(p, tile, region, spans).run();
  }
  scattered_backward<T>(p, tile, spans);
}

int log2_of(std::int64_t count) { return std::bit_width(static_cast<std::uint64_t>(count)); }

// The weights that one tap gives its points add up to at most 1, and so do those that one pixel
// gives a point. So a pixel's sum has a term per tap, and a point's a term per pixel.
std::pair<SumBound, SumBound> bound_sums(const dispatch::LookupBackwardArgs& args,
                                         dispatch::Context& context) {
  const Magnitude grad(context), pixels(context), points(context);
  grad.include(args.grad, context);
  pixels.include(args.f1, context);
  for (int l = 0; l < args.level_count; ++l) points.include(args.levels[l], context);
  const std::int64_t* size = args.grad.size;
  return {{{grad.get(), points.get()}, log2_of(size[1] * size[2] * size[3])},
          {{grad.get(), pixels.get()}, log2_of(size[4] * size[5])}};
}

void lookup_backward(const dispatch::LookupBackwardArgs& args, dispatch::Context& context) {
  const auto [of_pixels, of_points] =
      args.deterministic ? bound_sums(args, context) : std::pair<SumBound, SumBound>{};
  BackwardParams params{LookupPlan(args, context),
                        args.grad,
                        Accumulator(args.grad_f1, args.scale, of_pixels, context),
                        {}};
  for (int l = 0; l < args.level_count; ++l) {
    params.levels[l] = Accumulator(args.grad_levels[l], args.scale, of_points, context);
  }
  with_stored(args.f1.dtype, [&]<class T>(T) {
    int shared_bytes = Spans<RealOf<T>>::shared_bytes(params.plan);
    if (params.plan.tensor_cores) shared_bytes += SharedBackward<T>::kBytes;
    launch(context, lookup_backward_kernel<T>,
           {params.plan.tiles() * params.plan.blocks_per_tile(), kTileThreads, shared_bytes},
           params);
  });
  params.f1.finish(args.grad_f1, context);
  for (int l = 0; l < args.level_count; ++l) params.levels[l].finish(args.grad_levels[l], context);
}

}  // namespace

PERCEPT_REGISTER_CUDA(lookup_backward_stub, lookup_backward);

}  // namespace percept::cuda
