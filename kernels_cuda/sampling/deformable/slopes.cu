// The gradients of deformable attention's locations and weights, tiled as in teams.cuh. They follow
// from the dot products of the incoming gradient with each point's corners.
#include "kernels_cuda/sampling/deformable/slopes.cuh"
#include "kernels_cuda/sampling/deformable/teams.cuh"
#include "kernels_cuda/tensor_core.cuh"

namespace percept::cuda::deformable {
namespace {

struct SlopesParams : dispatch::DeformableBackwardArgs {
  Teams teams;
  void* normalised;
};

// Two lanes `other` apart each have a part of two points' dot products. The lower one gets the sums
// of the first point, and the upper one those of the second.
template <class Real>
__device__ __forceinline__ void trade(Real (&first)[kCorners], const Real (&second)[kCorners],
                                      int other) {
  const bool upper = (threadIdx.x & other) != 0;
#pragma unroll
  for (int c = 0; c < kCorners; ++c) {
    const Real taken = __shfl_xor_sync(kAllLanes, upper ? first[c] : second[c], other);
    first[c] = (upper ? second[c] : first[c]) + taken;
  }
}

// The dot product of the 32 halves that four lanes have, in all four. On tensor cores the warp's
// eight are the diagonal of one product.
template <class T>
__device__ __forceinline__ float dot_in_quads(const Vector<T>& first, const Vector<T>& second) {
  std::uint32_t a[4], b[4];
  memcpy(a, &first, sizeof a), memcpy(b, &second, sizeof b);
  float even[4] = {}, odd[4] = {};  // words: A's upper rows have the even ones
  mma(even, a, b[0], b[2], T{});
  mma(odd, a, b[1], b[3], T{});
  const int row = fragment_row();
  return __shfl_sync(kAllLanes, row % 2 != 0 ? even[1] + odd[3] : even[0] + odd[2], row / 2, kQuad);
}

// A slab's part of the dot products of this lane's point.
template <class T, bool Vectors, class Real>
__device__ __forceinline__ void slab_dots(const Round<T>& round,
                                          const Run<T, kRunOf<T>, Vectors>& value,
                                          const Vector<T, kRunOf<T>>& grad,
                                          Real (&dots)[kCorners]) {
  Real parts[kLanesOf<T>][kCorners] = {};
#pragma unroll
  for (int lane = 0; lane < kLanesOf<T>; ++lane) {
    if (lane == kQuad && round.lanes == kQuad) break;
    Vector<T, kRunOf<T>> corners[kCorners];
    round.load_corners(lane, value, corners);
#pragma unroll
    for (int c = 0; c < kCorners; ++c) {
      if constexpr (sizeof(T) == 2 && kAmpere) {
        const float dot = dot_in_quads(corners[c], grad);
        if (lane == lane_in_team<T>()) dots[c] = dot;
      } else {
#pragma unroll
        for (int i = 0; i < kRunOf<T>; ++i) parts[lane][c] += Real(grad[i]) * Real(corners[c][i]);
      }
    }
    if constexpr (sizeof(T) > 2 || !kAmpere) {
      if (lane % 2 == 1) trade(parts[lane - 1], parts[lane], 1);
      if (lane % 4 == 3) trade(parts[lane - 3], parts[lane - 1], 2);
    }
  }
  if constexpr (kLanesOf < T >> kQuad) trade(parts[0], parts[kQuad], kQuad);
  if constexpr (sizeof(T) > 2 || !kAmpere) memcpy(dots, parts[0], sizeof dots);
}

template <class T, int Rank>
__device__ __forceinline__ void write(const View<Rank>& view, std::int64_t index, RealOf<T> value) {
  if (Points<T, false>::is_narrow(view)) {
    static_cast<T*>(view.data)[index] = T(value);
  } else {
    static_cast<RealOf<T>*>(view.data)[index] = value;
  }
}

// Without several Slabs, the registers suffice.
template <class T, bool Vectors, bool Slabs>
__global__ void __launch_bounds__(kTeamsThreads, kTeamsBlocks<T>)
    slopes_kernel(const __grid_constant__ SlopesParams p) {
  using Real = RealOf<T>;
  const int points = static_cast<int>(p.weights.size[3]);
  using Channels = Run<T, kRunOf<T>, Vectors>;
  Real* const normalised = static_cast<Real*>(p.normalised);
  for_each_item<T, Vectors>(p, p.teams, [&](const Item<T, Vectors>& item) {
    const std::int64_t first =
        ((item.batch * p.weights.size[1] + item.query) * p.weights.size[2] + item.group) * points;
    const Channels value(p.value, item.batch, item.group), grad(p.grad, item.batch, item.group);
    const int channel = lane_in_team<T>() * kRunOf<T>;
    const Channels first_value = value + channel;
    const auto first_grad = (grad + channel).load(item.query, first_value.exists());
    Real mean = 0;  // of the weights' slopes
    item.for_each_round([&](const Round<T>& round) {
      Real dots[kCorners] = {};
      slab_dots(round, first_value, first_grad, dots);
      if constexpr (Slabs) {
        for (int slab = kSlab; slab < p.value.size[3]; slab += kSlab) {
          const Channels run = grad + (slab + channel);
          Real more[kCorners] = {};
          slab_dots(round, value + (slab + channel), run.load(item.query, run.exists()), more);
#pragma unroll
          for (int c = 0; c < kCorners; ++c) dots[c] += more[c];
        }
      }
#pragma unroll
      for (int c = 0; c < kCorners; ++c) dots[c] = round.cell.has(c) ? dots[c] : 0;
      const auto slopes =
          dispatch::slopes_of_point<Real>(dots, round.cell.x.fraction, round.cell.y.fraction,
                                          round.level.width, round.level.height, round.weight);
      if (!item.exists || !round.exists) return;
      const std::int64_t index = first + round.point;
      if (p.grad_locations) {
        write<T>(p.grad_locations, 2 * index, slopes.x);
        write<T>(p.grad_locations, 2 * index + 1, slopes.y);
      }
      if (p.softmax) {
        normalised[index] = slopes.weight;  // until the mean is known
        mean += round.weight * slopes.weight;
      } else if (p.grad_weights) {
        write<T>(p.grad_weights, index, slopes.weight);
      }
    });
    if (!p.softmax) return;
    mean = sum_lanes<kLanesOf<T>>(mean);
    __syncwarp();
    for (int point = lane_in_team<T>(); item.exists && point < points; point += kLanesOf<T>) {
      const Real weight = item.weight(point);
      if (p.grad_weights) {
        write<T>(p.grad_weights, first + point, weight * (normalised[first + point] - mean));
      }
      normalised[first + point] = weight;
    }
  });
  griddepcontrol_wait();  // so that whatever follows this kernel also follows the one before it
}

}  // namespace

View<4> write_slopes(const dispatch::DeformableBackwardArgs& args, bool early,
                     dispatch::Context& context) {
  View<4> weights = args.weights;
  if (!args.softmax && !args.grad_locations && !args.grad_weights) return weights;
  const int run = kVectorBytes / element_size(args.value.dtype);
  with_access(args, has_runs(args.value, run) && has_runs(args.grad, run),
              [&]<class T>(T, auto vectors) {
                if (args.softmax) {
                  weights.data = context.scratch<RealOf<T>>(weights.numel());
                  weights.dtype = std::max(args.value.dtype, dispatch::DType::kFloat32);
                  std::int64_t stride = 1;
                  for (int dim = 3; dim >= 0; stride *= weights.size[dim--])
                    weights.stride[dim] = stride;
                }
                const Teams teams = Teams::of<T>(args, context);
                launch(context,
                       args.value.size[3] > kSlab ? slopes_kernel<T, vectors(), true>
                                                  : slopes_kernel<T, vectors(), !vectors()>,
                       early ? teams.grid.early() : teams.grid, {args, teams, weights.data});
              });
  return weights;
}

}  // namespace percept::cuda::deformable
