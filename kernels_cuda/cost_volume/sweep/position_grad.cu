// The positions' gradient of the sweep on CUDA. A block takes a run (run.cuh) and eight centres
// through all levels and channels, so the sum needs no atomics.
#include "kernels_cuda/cost_volume/sweep/run.cuh"

namespace percept::cuda {
namespace {

using dispatch::sweep_position_grad_stub;

constexpr int kMostChannels = 4;

struct SweepSlopeParams {
  SweepPlan plan;
  Extent centre_parts;
  dispatch::View<5> out;
  double scale;
};

template <class T, int Piece>
__global__ void __launch_bounds__(kSweepThreads, 2)
    sweep_position_grad_kernel(const __grid_constant__ SweepSlopeParams p) {
  using Real = RealOf<T>;
  __shared__ RunMemory<Real> memory;
  const SweepPlan& plan = p.plan;
  unsigned index = blockIdx.x;
  const int first_centre = p.centre_parts.peel(index) * kSteps;
  Run<T> run(plan, index, memory);
  const int pieces = run.images.is_void() ? 0 : plan.groups * plan.pieces;

  Real total[2] = {};
#pragma unroll 1
  for (int level = 0; level < plan.level_count; ++level) {
    const Vector<Real, 2> rise = run.place(first_centre, level);
    Real slopes[kSteps][2] = {};
#pragma unroll 1
    for (int first = 0; first < pieces; first += kTeam) {
      run.stage_gradients(first);
      __syncthreads();
      if (first + run.member < pieces) {
        run.template walk<Piece>(first + run.member, [&](int step, auto w, auto& dots) {
          const Real grad = run.value(step);
          slopes[step][0] +=
              grad * ((w[0] + w[1]) * (dots[1] - dots[0]) + (w[2] + w[3]) * (dots[3] - dots[2]));
          slopes[step][1] +=
              grad * ((w[0] + w[2]) * (dots[2] - dots[0]) + (w[1] + w[3]) * (dots[3] - dots[1]));
        });
      }
      __syncthreads();
    }
    const Real scale = Real(p.scale) / Real(plan.strides[level].value);
#pragma unroll
    for (int axis = 0; axis < 2; ++axis) {
#pragma unroll
      for (int step = 0; step < kSteps; ++step) run.value(step) = slopes[step][axis];
      __syncthreads();
      Real sum = 0;
#pragma unroll
      for (int m = 0; m < kTeam; ++m) sum += memory.values[run.step][m][run.lane];
      total[axis] += scale * rise[axis] * sum;
      __syncthreads();
    }
  }
  if (!run.has_centre()) return;
  const Centre& c = run.centre();
#pragma unroll
  for (int axis = 0; axis < 2; ++axis)
    *p.out.at<Real>(c.edge, c.index, axis, c.y, c.x) = total[axis];
}

void sweep_position_grad(const dispatch::LookupPositionGradArgs& args, dispatch::Context& context) {
  const SweepPlan plan(args, args.grad, kMostChannels, context);
  const int parts = dispatch::ceil_div<int>(plan.centres, kSteps);
  with_stored(args.f1.dtype, [&]<class T>(T) {
    plan.with_piece<T, kMostChannels>([&]<int Piece>(std::integral_constant<int, Piece>) {
      launch(context, sweep_position_grad_kernel<T, Piece>, plan.grid(parts),
             {plan, parts, args.grad_position, args.scale});
    });
  });
}

}  // namespace

PERCEPT_REGISTER_CUDA(sweep_position_grad_stub, sweep_position_grad);

}  // namespace percept::cuda
