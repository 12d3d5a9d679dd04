// Deformable attention's weighted sums, tiled as in teams.cuh.
#include "kernels_cuda/sampling/deformable/teams.cuh"

namespace percept::cuda {
namespace deformable {
namespace {

struct ForwardParams : dispatch::DeformableArgs {
  Teams teams;
};

// What a lane tells its team of its point, and how the corners are then added to the sums.
template <class T>
struct Blend {
  using Real = RealOf<T>;
  Real upper, lower, fraction;
  unsigned inside;  // of the whole round: four bits for each lane

  __device__ __forceinline__ static Blend of(const Round<T>& round) {
    const Real lower = round.cell.y.fraction;
    return {round.weight * (1 - lower), round.weight * lower, round.cell.x.fraction,
            sum_lanes<kLanesOf<T>>(round.cell.inside << kCorners * lane_in_team<T>())};
  }
  __device__ __forceinline__ Blend of_lane(int lane) const {
    using R = Round<T>;
    return {R::of_lane(lane, upper), R::of_lane(lane, lower), R::of_lane(lane, fraction), inside};
  }
  template <int Count>
  __device__ __forceinline__ void add(const Vector<T, Count> (&corners)[kCorners], int lane,
                                      Real (&sums)[Count]) const {
#pragma unroll
    for (int c = 0; c < kCorners; ++c) {
      const Real share = (c / 2 != 0 ? lower : upper) * (c % 2 != 0 ? fraction : 1 - fraction);
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        const Real sum = std::fma(share, static_cast<Real>(corners[c][i]), sums[i]);
        sums[i] = (inside & 1U << (kCorners * lane + c)) != 0 ? sum : sums[i];
      }
    }
  }
};

// The same in half precision, with the corners blended two channels at a time and only the samples
// summed in float32. That halves the arithmetic, and doubles the error that rounding the result has
// anyway. A corner outside has a share of 0, so a sum that is not finite may be wrong.
template <class T>
struct PackedBlend {
  using Pair = std::conditional_t<std::is_same_v<T, __half>, __half2, __nv_bfloat162>;
  Pair upper, lower;
  float weight;

  __device__ __forceinline__ static PackedBlend of(const Round<T>& round) {
    const auto share = [&](int c) { return T(round.cell.has(c) ? round.cell.share(c) : 0); };
    return {{share(0), share(1)}, {share(2), share(3)}, round.weight};
  }
  __device__ __forceinline__ PackedBlend of_lane(int lane) const {
    using R = Round<T>;
    return {R::of_lane(lane, upper), R::of_lane(lane, lower), R::of_lane(lane, weight)};
  }
  __device__ __forceinline__ void add(const Vector<T> (&corners)[kCorners], int /*lane*/,
                                      float (&sums)[kPerVector<T>]) const {
#pragma unroll
    for (int i = 0; i < kPerVector<T>; i += 2) {
      const auto pair = [&](int c) { return Pair{corners[c][i], corners[c][i + 1]}; };
      Pair sample = __hmul2(Pair{upper.x, upper.x}, pair(0));
      sample = __hfma2(Pair{upper.y, upper.y}, pair(1), sample);
      sample = __hfma2(Pair{lower.x, lower.x}, pair(2), sample);
      sample = __hfma2(Pair{lower.y, lower.y}, pair(3), sample);
      sums[i] += weight * static_cast<float>(sample.x);
      sums[i + 1] += weight * static_cast<float>(sample.y);
    }
  }
};

// Computes a lane's run of the result, writes it if `wanted`, and returns whether it is finite.
template <class Blending, class T, bool Vectors>
__device__ __forceinline__ bool write_run(const ForwardParams& p, const Item<T, Vectors>& item,
                                          int channel, bool wanted) {
  using Real = RealOf<T>;
  using Channels = Run<T, kRunOf<T>, Vectors>;
  const Channels value = Channels(p.value, item.batch, item.group) + channel;
  Real sums[kRunOf<T>] = {};
  Real outside = 0;  // what the corners outside add: 0 or NaN
  item.for_each_round([&](const Round<T>& round) {
    const Blending own = Blending::of(round);
    if (!round.cell.is_interior()) outside += round.weight * (round.cell.x.fraction * 0);
#pragma unroll
    for (int lane = 0; lane < kLanesOf<T>; ++lane) {
      if (lane == kQuad && round.lanes == kQuad) break;
      Vector<T, kRunOf<T>> corners[kCorners];
      round.load_corners(lane, value, corners);
      own.of_lane(lane).add(corners, lane, sums);
    }
  });
  outside = sum_lanes<kLanesOf<T>>(outside);
  Real total = 0;
#pragma unroll
  for (Real& sum : sums) sum += outside, total += sum;
  if (wanted && item.exists)
    (Channels(p.out, item.batch, item.group) + channel).store(item.query, sums);
  return std::isfinite(total);
}

template <class T, bool Vectors>
__global__ void __launch_bounds__(kTeamsThreads, kTeamsBlocks<T>)
    forward_kernel(const __grid_constant__ ForwardParams p) {
  for_each_item<T, Vectors>(p, p.teams, [&](const Item<T, Vectors>& item) {
    for (int slab = 0; slab < p.value.size[3]; slab += kSlab) {
      const int channel = slab + lane_in_team<T>() * kRunOf<T>;
      bool done = false;
      if constexpr (sizeof(T) == 2 && Vectors && (kAmpere || std::is_same_v<T, __half>)) {
        done = write_run<PackedBlend<T>>(p, item, channel, true);
      }
      if (__any_sync(kAllLanes, !done)) write_run<Blend<T>>(p, item, channel, !done);
    }
  });
}

void forward(const dispatch::DeformableArgs& args, dispatch::Context& context) {
  const int run = kVectorBytes / element_size(args.value.dtype);
  with_access(args, has_runs(args.value, run) && has_runs(args.out, run),
              [&]<class T>(T, auto vectors) {
                const Teams teams = Teams::of<T>(args, context);
                launch(context, forward_kernel<T, vectors()>, teams.grid, {args, teams});
              });
}

}  // namespace
}  // namespace deformable

using dispatch::deformable_attention_stub;
PERCEPT_REGISTER_CUDA(deformable_attention_stub, deformable::forward);

}  // namespace percept::cuda
