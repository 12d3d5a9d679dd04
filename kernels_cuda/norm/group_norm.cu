// Group norm on CUDA. Small groups take one launch. Others take three: the shares' sums, then each
// group's moments, then the result.
#include "kernels_common/norm/group_norm.h"

#include "kernels_cuda/norm/group_shares.cuh"
#include "kernels_cuda/norm/whole_groups.cuh"

namespace percept::cuda {
namespace {

using namespace group_shares;
using dispatch::group_moments_stub;
using dispatch::group_norm_stub;

struct MomentsParams : dispatch::GroupedMap {
  Plan plan;
  TwoSums* sums;  // [N, C, shares]

  // A group's first element.
  template <class T>
  __device__ __forceinline__ RealOf<T> origin(std::int64_t image, std::int64_t group) const {
    return RealOf<T>(*x.at<T>(image, group * quotient(channels(), groups)));
  }
};

template <class P>
__global__ void __launch_bounds__(kThreads, 3)
    sums_kernel(const __grid_constant__ MomentsParams p) {
  using T = typename P::T;
  using Real = typename P::Real;
  griddepcontrol_launch_dependents();
  const Column<P> column(p, p.plan, blockIdx.x);
  const auto pivots = load_vector<T, P::kCount>(p.x.at<T>() + column.first(), column.steps() > 0);
  Real sum[P::kCount] = {}, squares[P::kCount] = {};
  column.template for_each_row<8>({p.x.at<const T>()}, [&](std::int64_t, const auto& vectors) {
#pragma unroll
    for (int k = 0; k < P::kCount; ++k) {
      const Real step = Real(vectors[0][k]) - Real(pivots[k]);
      sum[k] += step, squares[k] = fma(step, step, squares[k]);
    }
  });

  Real origins[P::kChannels];
  column.look_up(origins, [&](auto image, auto group, auto) { return p.origin<T>(image, group); });
  TwoSums sums[P::kChannels] = {};
#pragma unroll
  for (int k = 0; k < P::kCount; ++k) {
    const int c = column.channel_of(k);
    const double pivot = double{Real(pivots[k])} - origins[c];
    if (column.steps() > 0) sums[c] += dispatch::moved({sum[k], squares[k]}, column.steps(), pivot);
  }
  column.write_sums(sums, p.sums);
}

// A block for each group of each image.
template <class T>
__global__ void __launch_bounds__(kThreads)
    moments_kernel(const __grid_constant__ MomentsParams p) {
  const std::int64_t terms = p.per_group() * p.plan.shares, image = quotient(blockIdx.x, p.groups);
  griddepcontrol_launch_dependents(), griddepcontrol_wait();
  const double origin = p.origin<T>(image, blockIdx.x - image * p.groups);
  const TwoSums sums = sum_in_block(terms, [&](auto i) { return p.sums[blockIdx.x * terms + i]; });
  if (threadIdx.x == 0)
    p.moments[blockIdx.x] = dispatch::moments_from(sums, p.group_size(), origin);
}

// From z to the result.
template <class Real, int Count, class Residual>
__device__ __forceinline__ void finish(const dispatch::GroupNormInputs& in, Real slope,
                                       const Residual& residual, Real (&y)[Count]) {
  activate(in.activation, slope, y);
  if (in.residual) {
#pragma unroll
    for (int k = 0; k < Count; ++k) y[k] += Real(residual[k]);
  }
  activate(in.residual_activation, slope, y);
}

struct NormParams : dispatch::GroupNormArgs {
  Plan plan;
};

template <class P>
__global__ void __launch_bounds__(kThreads, 3) norm_kernel(const __grid_constant__ NormParams p) {
  using T = typename P::T;
  using Real = typename P::Real;
  const Column<P> column(p, p.plan, block_from_the_end());
  griddepcontrol_wait();
  Affine<Real> affines[P::kChannels];
  column.look_up(affines, [&](auto... channel) { return affine_of<Real>(p, channel...); });
  const Real slope = in_register(Real(p.negative_slope));
  column.template for_each_row<4>(
      {p.x.at<const T>(), p.residual.at<const T>()}, [&](std::int64_t at, const auto& vectors) {
        Real y[P::kCount];
#pragma unroll
        for (int k = 0; k < P::kCount; ++k) {
          const Affine<Real>& affine = affines[column.channel_of(k)];
          y[k] = fma(Real(vectors[0][k]) - affine.mean, affine.scale, affine.bias);
        }
        finish(p, slope, vectors[1], y);
        column.write(p.out.at<T>() + at, y);
      });
}

struct WholeParams : dispatch::GroupNormArgs {
  whole_groups::Teams teams;
};

// Without `out`, it writes the moments.
template <class T, int Count>
__global__ void __launch_bounds__(dispatch::kForwardThreads)
    whole_kernel(const __grid_constant__ WholeParams p) {
  using Real = RealOf<T>;
  constexpr int kOwn = whole_groups::kOwn<T>;
  whole_groups::Member<T, Count> member(p, p.teams);
  auto next = member.read(p.x, member.first_image());
  Real weights[kOwn], biases[kOwn];
  member.look_up(p.weight, 1, weights), member.look_up(p.bias, 0, biases);
  for (auto image = member.first_image(); member.goes_on(image); image += member.stride()) {
    const auto x = member.take(p.x, image, next), residual = member.read(p.residual, image);
    if (!p.out) {
      member.write_moments(image, member.measure(x));
      continue;
    }
    Real y[kOwn];
    member.standardize(image, x, p.eps, y);
#pragma unroll
    for (int i = 0; i < kOwn; ++i) y[i] = fma(y[i], weights[i], biases[i]);
    finish(p, Real(p.negative_slope), residual, y);
    member.write(p.out, image, y);
  }
}

void take_whole(const dispatch::GroupNormArgs& args, dispatch::Context& context) {
  using namespace whole_groups;
  with_vectors(args, {args.residual, args.out}, [&]<class T, class Count>(T, Count) {
    const Teams teams(args, kOwn<T>, Count::value, dispatch::kForwardThreads, context);
    launch(context, whole_kernel<T, Count::value>,
           {teams.blocks(), teams.threads, kPartialBytes<RealOf<T>>}, {args, teams});
  });
}

// With each group as one channel, if it is one run. That may be whole vectors where no plane is.
dispatch::GroupedMap as_planes(dispatch::GroupedMap map) {
  if (map.channels_last() && map.pixels() > 1) return map;
  map.x.size[2] *= map.per_group(), map.x.size[1] = map.groups;
  map.x.stride[1] = map.pixels(), map.x.stride[2] = 1;
  return map;
}

void group_moments(const dispatch::GroupedMap& given, dispatch::Context& context) {
  if (given.has_small_groups(context.device, false)) {
    dispatch::GroupNormArgs args{};
    static_cast<dispatch::GroupedMap&>(args) = given;
    return take_whole(args, context);
  }
  const dispatch::GroupedMap map = as_planes(given);
  with_packing(map, {}, [&]<class P>(P packing) {
    const Plan plan(map, packing);
    const MomentsParams params{
        map, plan, context.scratch<TwoSums>(map.images() * map.channels() * plan.shares)};
    launch(context, sums_kernel<P>, {plan.blocks, kThreads, P::kSumBytes}, params);
    launch(context, moments_kernel<typename P::T>,
           summing_grid(map.images() * map.groups, map.per_group() * plan.shares), params);
  });
}

void group_norm(const dispatch::GroupNormArgs& args, dispatch::Context& context) {
  if (args.has_small_groups(context.device, false)) return take_whole(args, context);
  with_packing(args, {args.residual, args.out}, [&]<class P>(P packing) {
    const NormParams params{args, Plan(args, packing)};
    const Grid grid{params.plan.blocks, kThreads, kThreads * sizeof(Affine<typename P::Real>)};
    launch(context, norm_kernel<P>, grid.early(), params);
  });
}

}  // namespace

PERCEPT_REGISTER_CUDA(group_moments_stub, group_moments);
PERCEPT_REGISTER_CUDA(group_norm_stub, group_norm);

}  // namespace percept::cuda
