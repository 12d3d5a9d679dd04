// The positions' gradient of the sweep on CUDA. A warp takes a run (run.cuh) and one centre through
// all levels and channels, so the sum needs no atomics.
#include "kernels_cuda/cost_volume/sweep/run.cuh"

namespace percept::cuda {
namespace {

using dispatch::sweep_position_grad_stub;

constexpr int kMostChannels = 4;

struct SweepSlopeParams {
  SweepPlan plan;
  dispatch::View<5> out;
  double scale;
};

template <class T, int Piece>
__global__ void __launch_bounds__(kSweepThreads, 2)
    sweep_position_grad_kernel(const __grid_constant__ SweepSlopeParams p) {
  using Real = RealOf<T>;
  const SweepPlan& plan = p.plan;
  unsigned index = warp_in_grid();
  const int centre = plan.centres.peel(index);
  Run<T, kTeam> run(plan, index);  // so that a lane places its team's pixel of its own number
  if (!run.exists()) return;

  Real own[2] = {};
  for (int level = 0; level < plan.level_count && !run.images.is_void(); ++level) {
    const Vector<Real, 2> rise = run.place(centre, level);
    Real slopes[kTeam][2] = {};
#pragma unroll 1
    for (int piece = run.member; piece < plan.groups * plan.pieces; piece += kTeam) {
      forget_memory();
      unsigned group = piece;
      plan.pieces.peel(group);
      Real grads[kTeam];
      run.load(level, static_cast<int>(group), centre, grads);
      const PixelMap map = run.map(level, piece * Piece);
#pragma unroll
      for (int step = 0; step < kTeam; ++step) {
        const Corners<Real> corners = run.corners(step);
        const auto pixel = run.template features<Piece>(step, piece * Piece);
        Real dots[4];
#pragma unroll
        for (int k = 0; k < 4; ++k)
          dots[k] = dot<Real>(pixel, corners.template load<T, Piece>(map, k));
        const Vector<Real, 4> w = corners.weights;
        slopes[step][0] += grads[step] * (w[0] * (dots[1] - dots[0]) + w[1] * (dots[3] - dots[2]));
        slopes[step][1] += grads[step] * (w[2] * (dots[2] - dots[0]) + w[3] * (dots[3] - dots[1]));
      }
    }
    const Real scale = Real(p.scale) / Real(plan.strides[level].value);
#pragma unroll
    for (int i = 0; i < 2 * kTeam; ++i) {
      const Real sum = sum_lanes<kTeam>(slopes[i / 2][i % 2]);
      if (i / 2 == run.member) own[i % 2] += scale * rise[i % 2] * sum;
    }
  }
  if (!run.has_own_pixel()) return;
  for (const int axis : {0, 1})
    *p.out.at<Real>(run.own.edge, centre, axis, run.own.y, run.own.x) = own[axis];
}

void sweep_position_grad(const dispatch::LookupPositionGradArgs& args, dispatch::Context& context) {
  const SweepPlan plan(args, args.grad, kMostChannels, context);
  with_stored(args.f1.dtype, [&]<class T>(T) {
    plan.with_piece<T, kMostChannels>([&]<int Piece>(std::integral_constant<int, Piece>) {
      launch(context, sweep_position_grad_kernel<T, Piece>, plan.grid<RealOf<T>>(plan.centres),
             {plan, args.grad_position, args.scale});
    });
  });
}

}  // namespace

PERCEPT_REGISTER_CUDA(sweep_position_grad_stub, sweep_position_grad);

}  // namespace percept::cuda
