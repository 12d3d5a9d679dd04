// The gradient of dynamic voxels on CUDA: each point gathers from its voxel. Before that, a mean
// counts each voxel's points, and a maximum finds its largest value and then the first point with
// it. The atomics are on integers, so the results repeat.
#include <type_traits>

#include "dispatch/arithmetic.h"
#include "kernels_common/lidar/reduce_voxels.h"
#include "kernels_cuda/runtime.cuh"
#include "kernels_cuda/storage.cuh"

namespace percept::cuda {
namespace {

using dispatch::ceil_div;
using dispatch::reduce_voxels_backward_stub;

constexpr int kThreads = 256;

template <class Real>
using Rank = std::conditional_t<sizeof(Real) == 8, unsigned long long, unsigned>;

// All three are zeros at first.
struct Params : dispatch::ReduceVoxelsBackwardArgs {
  int* counts;    // [rows]
  void* largest;  // [rows, C], of Rank
  int* winners;   // [rows, C], as claims

  // The earlier the point, the stronger.
  __device__ __forceinline__ int claim_of(std::int64_t point) const {
    return static_cast<int>(grad_features.size[0] - point);
  }
};

// A thread's place in a point's row, which is `Count` channels wide.
template <int Count>
struct Place {
  std::int64_t own, point, voxel = -1, of_voxel = 0;  // `own` and `of_voxel` count elements

  __device__ __forceinline__ explicit Place(const Params& p)
      : own(global_thread() * Count), point(quotient(own, p.grad.size[1])) {
    if (point >= p.grad_features.size[0]) return;
    voxel = p.voxel_of(point), of_voxel = own + (voxel - point) * p.grad.size[1];
  }
};

// Above 0, and ordered like the numbers, with NaN on top.
template <class Real>
__device__ __forceinline__ Rank<Real> rank_of(Real value) {
  constexpr Rank<Real> kSign = Rank<Real>{1} << (8 * sizeof(Real) - 1);
  Rank<Real> bits;
  memcpy(&bits, &value, sizeof bits);
  return isnan(value) ? ~Rank<Real>{0} : value < 0 ? ~bits : bits | kSign;
}

__global__ void __launch_bounds__(kThreads) count_kernel(const __grid_constant__ Params p) {
  if (global_thread() >= p.grad_features.size[0]) return;
  if (const std::int64_t voxel = p.voxel_of(global_thread()); voxel >= 0)
    atomicAdd(p.counts + voxel, 1);
}

template <class Real, bool Claims>
__global__ void __launch_bounds__(kThreads) contest_kernel(const __grid_constant__ Params p) {
  const Place<1> place(p);
  if (place.voxel < 0) return;
  const Rank<Real> rank = rank_of(p.features.at<Real>()[place.own]);
  Rank<Real>* largest = static_cast<Rank<Real>*>(p.largest) + place.of_voxel;
  if (!Claims) atomicMax(largest, rank);
  if (Claims && rank == *largest) atomicMax(p.winners + place.of_voxel, p.claim_of(place.point));
}

template <class Real, int Count>
__global__ void __launch_bounds__(kThreads) gather_kernel(const __grid_constant__ Params p) {
  const Place<Count> place(p);
  if (place.point >= p.grad_features.size[0]) return;
  Vector<Real, Count> grad{};
  if (place.voxel >= 0) {
    grad = load_vector<Real, Count>(p.grad.at<Real>() + place.of_voxel, true);
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      if (p.is_mean) grad[i] /= static_cast<Real>(p.counts[place.voxel]);
      if (p.is_max && p.winners[place.of_voxel + i] != p.claim_of(place.point)) grad[i] = 0;
    }
  }
  store_vector(p.grad_features.at<Real>() + place.own, grad);
}

template <class Real>
void backward_in(Params params, dispatch::Context& context) {
  const std::int64_t rows = params.grad.size[0], elements = params.grad_features.numel();
  const Grid each_element{ceil_div(elements, kThreads), kThreads};
  if (params.is_mean) {
    params.counts = context.scratch<int>(rows);
    fill_bytes(context, params.counts, 0, rows * sizeof(int));
    launch(context, count_kernel, {ceil_div(params.grad_features.size[0], kThreads), kThreads},
           params);
  } else if (params.is_max) {
    constexpr std::int64_t kWords = sizeof(Real) / sizeof(int);  // of a rank
    int* words = context.scratch<int>((kWords + 1) * params.grad.numel());
    fill_bytes(context, words, 0, (kWords + 1) * params.grad.numel() * sizeof(int));
    params.largest = words, params.winners = words + kWords * params.grad.numel();
    launch(context, contest_kernel<Real, false>, each_element, params);
    launch(context, contest_kernel<Real, true>, each_element, params);
  }
  constexpr int kCount = kPerVector<Real>;
  if (has_vectors_along(params.grad, 1, kCount) &&
      has_vectors_along(params.grad_features, 1, kCount)) {
    launch(context, gather_kernel<Real, kCount>, {ceil_div(elements / kCount, kThreads), kThreads},
           params);
  } else {
    launch(context, gather_kernel<Real, 1>, each_element, params);
  }
}

void backward(const dispatch::ReduceVoxelsBackwardArgs& args, dispatch::Context& context) {
  const Params params{args, nullptr, nullptr, nullptr};
  args.grad.dtype == dispatch::DType::kFloat64 ? backward_in<double>(params, context)
                                               : backward_in<float>(params, context);
}

}  // namespace

PERCEPT_REGISTER_CUDA(reduce_voxels_backward_stub, backward);

}  // namespace percept::cuda
