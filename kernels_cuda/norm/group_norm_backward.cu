// The gradients of group norm on CUDA, without atomics: the shares' sums, then what they add up to
// in each group and in each channel, then the gradients of x and the residual. Small groups take
// one launch for all that, and another where several blocks have sums for one channel.
#include "kernels_common/norm/group_norm.h"
#include "kernels_cuda/norm/channel_sums.cuh"
#include "kernels_cuda/norm/group_shares.cuh"
#include "kernels_cuda/norm/whole_groups.cuh"

namespace percept::cuda {
namespace {

using namespace group_shares;
using dispatch::group_norm_backward_stub;
using dispatch::Standardized;

template <class Real>
using Feedback = typename Standardized<Real>::Feedback;

template <class Real>
struct GradParams : dispatch::GroupNormBackwardArgs {
  Plan plan;
  TwoSums* sums;             // [N, C, shares], of g and of g * (x - centre)
  Feedback<Real>* feedback;  // [N, groups]
};

// Takes the incoming gradient back through the activation after the addition.
template <class Real, int Count, class Residual>
__device__ __forceinline__ void back_to_the_addition(const dispatch::GroupNormInputs& in,
                                                     Real slope, const Real (&z)[Count],
                                                     const Residual& residual,
                                                     Real (&grads)[Count]) {
  if (in.residual_activation == Activation::kNone) return;
  Real y[Count];
  memcpy(y, z, sizeof y);
  activate(in.activation, slope, y);
#pragma unroll
  for (int k = 0; k < Count; ++k) y[k] += Real(residual[k]);
  activation_backward(in.residual_activation, slope, y, grads);
}

// Takes the incoming gradient back through both activations. For each of the thread's rows, calls
// after_residual(at, its gradient) and then at_z(at, x - centre, the gradient of z).
template <class P, class Real, class AfterResidual, class AtZ>
__device__ __forceinline__ void backtrack(const GradParams<Real>& p, const Column<P>& column,
                                          const Affine<Real> (&affines)[P::kChannels],
                                          const AfterResidual& after_residual, const AtZ& at_z) {
  using T = const typename P::T;
  const Real slope = in_register(Real(p.negative_slope));
  const bool finishes = p.residual_activation != Activation::kNone;
  T* const sources[] = {p.x.template at<T>(), p.grad.template at<T>(),
                        finishes ? p.residual.template at<T>() : nullptr};
  column.template for_each_row<4>(sources, [&](std::int64_t at, const auto& vectors) {
    Real centred[P::kCount], z[P::kCount], grads[P::kCount];
#pragma unroll
    for (int k = 0; k < P::kCount; ++k) {
      const Affine<Real>& affine = affines[column.channel_of(k)];
      centred[k] = Real(vectors[0][k]) - affine.mean;
      z[k] = fma(centred[k], affine.scale, affine.bias), grads[k] = Real(vectors[1][k]);
    }
    back_to_the_addition(p, slope, z, vectors[2], grads);
    after_residual(at, grads);
    activation_backward(p.activation, slope, z, grads);
    at_z(at, centred, grads);
  });
}

template <class P, class Real = typename P::Real>
__global__ void __launch_bounds__(kThreads, 2)
    sums_kernel(const __grid_constant__ GradParams<Real> p) {
  griddepcontrol_launch_dependents();
  const Column<P> column(p, p.plan, blockIdx.x);
  Affine<Real> affines[P::kChannels];
  column.look_up(affines, [&](auto... channel) { return affine_of<Real>(p, channel...); });
  Real plain[P::kCount] = {}, weighted[P::kCount] = {};
  backtrack(
      p, column, affines, [](auto&&...) {},
      [&](std::int64_t, const auto& centred, const auto& grads) {
#pragma unroll
        for (int k = 0; k < P::kCount; ++k) {
          plain[k] += grads[k], weighted[k] = fma(grads[k], centred[k], weighted[k]);
        }
      });
  TwoSums sums[P::kChannels] = {};
#pragma unroll
  for (int k = 0; k < P::kCount; ++k) sums[column.channel_of(k)] += {plain[k], weighted[k]};
  column.write_sums(sums, p.sums);
}

// A block for each group of each image.
template <class Real>
__global__ void __launch_bounds__(kThreads)
    groups_kernel(const __grid_constant__ GradParams<Real> p) {
  const std::int64_t terms = p.per_group() * p.plan.shares;
  const std::int64_t first_channel = blockIdx.x % p.groups * p.per_group();
  griddepcontrol_launch_dependents(), griddepcontrol_wait();
  const TwoSums sums = sum_in_block(terms, [&](std::int64_t i) {
    const std::int64_t channel = first_channel + quotient(i, p.plan.shares);
    const double weight = p.weight ? read_element<Real>(p.weight, channel) : 1;
    const TwoSums own = p.sums[blockIdx.x * terms + i];
    return TwoSums{weight * own.first, weight * own.second};
  });
  if (threadIdx.x != 0) return;
  const Standardized<Real> standard(p.moments[blockIdx.x], p.eps);
  p.feedback[blockIdx.x] = standard.feedback(standard.standardize(sums), p.group_size());
}

// A block for each channel.
template <class Real>
__global__ void __launch_bounds__(kThreads)
    channels_kernel(const __grid_constant__ GradParams<Real> p) {
  const std::int64_t channel = blockIdx.x, group = channel / p.per_group(), shares = p.plan.shares;
  griddepcontrol_launch_dependents(), griddepcontrol_wait();
  const TwoSums sums = sum_in_block(p.images() * shares, [&](std::int64_t i) {
    const std::int64_t image = quotient(i, shares), share = i - image * shares;
    const Standardized<Real> standard(p.moments[image * p.groups + group], p.eps);
    return standard.standardize(p.sums[(image * p.channels() + channel) * shares + share]);
  });
  if (threadIdx.x != 0) return;
  if (p.grad_bias) write_element(p.grad_bias, channel, sums.first);
  if (p.grad_weight) write_element(p.grad_weight, channel, sums.second);
}

template <class P, class Real = typename P::Real>
__global__ void __launch_bounds__(kThreads, 2)
    maps_kernel(const __grid_constant__ GradParams<Real> p) {
  using T = typename P::T;
  const Column<P> column(p, p.plan, block_from_the_end());
  griddepcontrol_wait();
  Affine<Real> affines[P::kChannels];
  column.look_up(affines, [&](auto... channel) { return affine_of<Real>(p, channel...); });
  Feedback<Real> feedback[P::kChannels];
  column.look_up(feedback, [&](auto image, auto group, auto) {
    return p.grad_x ? p.feedback[image * p.groups + group] : Feedback<Real>{};
  });
  backtrack(
      p, column, affines,
      [&](std::int64_t at, const auto& grads) {
        if (p.grad_residual) column.write(p.grad_residual.template at<T>() + at, grads);
      },
      [&](std::int64_t at, const auto& centred, auto& grads) {
#pragma unroll
        for (int k = 0; k < P::kCount; ++k) {
          const int c = column.channel_of(k);
          const Real fed_back = fma(centred[k], feedback[c].slope, feedback[c].offset);
          grads[k] = fma(grads[k], affines[c].scale, fed_back);
        }
        if (p.grad_x) column.write(p.grad_x.template at<T>() + at, grads);
      });
}

struct WholeParams : dispatch::GroupNormBackwardArgs {
  whole_groups::Teams teams;
  ChannelSums channel_sums;
  Extent per_team;  // channels
  Extent adders;    // neighbouring threads that add up one channel
};

// Adds up the elements' sums in each of the block's channels. They are in the order of the teams.
template <class Real>
__device__ __forceinline__ void leave_channel_sums(const WholeParams& p,
                                                   const whole_groups::Pair<Real>* of_elements,
                                                   int first_group, int share) {
  const whole_groups::Teams& teams = p.teams;
  const int pixels = static_cast<int>(p.pixels()), groups = teams.groups;
  const int channels = min(int{teams.count}, groups - first_group) * p.per_team;
  const int images = static_cast<int>(min(p.images(), std::int64_t{teams.images}));
  const int channel_pitch = teams.along_channels ? 1 : pixels;
  const int pixel_pitch = teams.along_channels ? int{p.per_team} : 1;
  for (unsigned first = 0; first < channels * p.adders; first += blockDim.x) {
    unsigned channel = first + threadIdx.x;
    const int adder = p.adders.peel(channel);
    unsigned team = channel;
    const int within = p.per_team.peel(team);
    Real weight = 0, bias = 0;
    for (int image = 0; channel < channels && image < images; ++image) {
      const auto* own = of_elements + (image * groups + team) * teams.size + within * channel_pitch;
      for (int i = adder; i < pixels; i += p.adders)
        weight += own[i * pixel_pitch][0], bias += own[i * pixel_pitch][1];
    }
    for (int other = 1; other < p.adders; other *= 2) {
      weight += __shfl_xor_sync(kAllLanes, weight, other);
      bias += __shfl_xor_sync(kAllLanes, bias, other);
    }
    if (adder == 0 && channel < channels)
      p.channel_sums.leave(share, first_group * p.per_team + channel, {weight, bias});
  }
}

template <class T, int Count>
__global__ void __launch_bounds__(dispatch::kBackwardThreads)
    whole_kernel(const __grid_constant__ WholeParams p) {
  using Real = RealOf<T>;
  using Pair = whole_groups::Pair<Real>;
  constexpr int kOwn = whole_groups::kOwn<T>;
  whole_groups::Member<T, Count> member(p, p.teams);
  auto next_x = member.read(p.x, member.first_image());
  auto next_grad = member.read(p.grad, member.first_image());
  Real weights[kOwn], biases[kOwn];
  member.look_up(p.weight, 1, weights), member.look_up(p.bias, 0, biases);
  Pair of_channels[kOwn] = {};  // the weight's and the bias's
  const Real slope = Real(p.negative_slope), share = 1 / Real(p.teams.size);
  for (auto image = member.first_image(); member.goes_on(image); image += member.stride()) {
    const auto x = member.take(p.x, image, next_x), grad = member.take(p.grad, image, next_grad);
    const auto residual = member.read(p.residual, image);
    Real normal[kOwn], z[kOwn], grads[kOwn];
    const Real inverse = member.standardize(image, x, p.eps, normal);
#pragma unroll
    for (int i = 0; i < kOwn; ++i) z[i] = fma(normal[i], weights[i], biases[i]), grads[i] = grad[i];
    back_to_the_addition(p, slope, z, residual, grads);
    if (p.grad_residual) member.write(p.grad_residual, image, grads);
    activation_backward(p.activation, slope, z, grads);
    Pair sums{};
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      if (!member.has(image, i)) continue;
      of_channels[i][0] = fma(grads[i], normal[i], of_channels[i][0]),
      of_channels[i][1] += grads[i];
      grads[i] *= weights[i];
      sums[0] += grads[i], sums[1] = fma(grads[i], normal[i], sums[1]);
    }
    if (!p.grad_x) continue;
    sums = member.sum(sums);
#pragma unroll
    for (int i = 0; i < kOwn; ++i)
      grads[i] = (grads[i] - fma(normal[i], sums[1], sums[0]) * share) * inverse;
    member.write(p.grad_x, image, grads);
  }
  if (!p.channel_sums.are_wanted()) return;
  griddepcontrol_launch_dependents();
  auto* of_elements = reinterpret_cast<Pair*>(shared_memory() + whole_groups::kPartialBytes<Real>);
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    if (member.has(0, i)) of_elements[member.place(i)] = of_channels[i];
  }
  __syncthreads();
  leave_channel_sums<Real>(p, of_elements, member.first_group(), member.share());
}

void take_whole(const dispatch::GroupNormBackwardArgs& args, dispatch::Context& context) {
  using namespace whole_groups;
  constexpr int kWorthALaunch = 4;  // steps
  with_vectors(
      args, {args.residual, args.grad, args.grad_x, args.grad_residual},
      [&]<class T, class Count>(T, Count) {
        using Real = RealOf<T>;
        Teams teams(args, kOwn<T>, Count::value, dispatch::kBackwardThreads, context);
        if ((args.grad_weight || args.grad_bias) && args.images() <= kWorthALaunch * teams.images)
          teams.shares = 1;
        const auto adders = std::bit_floor<std::uint64_t>(
            std::clamp<std::int64_t>(args.pixels() / kOwn<T>, 1, kWarp));
        const WholeParams params{
            args, teams, {args, teams.shares, context}, args.per_group(), std::int64_t(adders)};
        const int bytes = kPartialBytes<Real> + teams.count * teams.size * sizeof(Pair<Real>);
        launch(context, whole_kernel<T, Count::value>, {teams.blocks(), teams.threads, bytes},
               params);
        add_shares(params.channel_sums, context);
      });
}

void group_norm_backward(const dispatch::GroupNormBackwardArgs& args, dispatch::Context& context) {
  if (args.has_small_groups(context.device, true)) return take_whole(args, context);
  with_packing(args, {args.residual, args.grad, args.grad_x, args.grad_residual}, [&]<class P>(P) {
    using Real = typename P::Real;
    constexpr int kTableBytes = kThreads * sizeof(Affine<Real>);
    const Plan plan(args, P{});
    const std::int64_t groups = args.images() * args.groups;
    const GradParams<Real> params{
        args, plan, context.scratch<TwoSums>(args.images() * args.channels() * plan.shares),
        context.scratch<Feedback<Real>>(groups)};
    const bool per_channel = args.grad_weight || args.grad_bias;
    if (per_channel || args.grad_x) {
      launch(context, sums_kernel<P>, {plan.blocks, kThreads, std::max(P::kSumBytes, kTableBytes)},
             params);
    }
    if (per_channel) {
      launch(context, channels_kernel<Real>,
             summing_grid(args.channels(), args.images() * plan.shares), params);
    }
    if (args.grad_x) {
      launch(context, groups_kernel<Real>, summing_grid(groups, args.per_group() * plan.shares),
             params);
    }
    if (args.grad_x || args.grad_residual) {
      launch(context, maps_kernel<P>, Grid{plan.blocks, kThreads, kTableBytes}.early(), params);
    }
  });
}

}  // namespace

PERCEPT_REGISTER_CUDA(group_norm_backward_stub, group_norm_backward);

}  // namespace percept::cuda
