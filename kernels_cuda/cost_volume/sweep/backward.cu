// The features' gradients of the sweep on CUDA. A block takes a run (run.cuh), one level, a team's
// worth of pieces and some centres. A lane adds up each corner's weight for as long as its point
// stays, and only then multiplies: the point for the pixel's sum, and the pixel for the point's.
// The L2 cache's atomics are the limit.
#include "kernels_cuda/cost_volume/lookup/feature_sums.cuh"
#include "kernels_cuda/cost_volume/sweep/run.cuh"

namespace percept::cuda {
namespace {

using dispatch::ceil_div;
using dispatch::sweep_backward_stub;

// The widest atomic.
constexpr int kMostChannels = 4;

struct SweepBackwardParams {
  SweepPlan plan;
  FeatureSums sums;
  Extent centre_parts, piece_parts;
};

template <class T, int Piece>
__global__ void __launch_bounds__(kSweepThreads, sizeof(T) == 8 ? 2 : 3)
    sweep_backward_kernel(const __grid_constant__ SweepBackwardParams p) {
  using Real = RealOf<T>;
  __shared__ RunMemory<Real> memory;
  const SweepPlan& plan = p.plan;
  unsigned index = blockIdx.x;
  const int first_centre = p.centre_parts.peel(index) * kCentresPerBlock;
  const int first_piece = p.piece_parts.peel(index) * kTeam, level = plan.level_count.peel(index);
  Run<T> run(plan, index, memory);
  if (run.images.is_void()) return;

  const bool exists = first_piece + run.member < plan.groups * plan.pieces;
  const int piece = exists ? first_piece + run.member : 0, image = static_cast<int>(run.images.map);
  const Vector<T, Piece> own = run.template pixel<Piece>(piece);
  const PixelMap map = run.template map<Piece>(level, piece);
  const Accumulator& of_level = p.sums.levels[level];
  const Adder<Real> to_pixel(p.sums.f1, image), to_points(of_level, image);
  const std::int64_t first_sum = of_level.pixel(image, 0, 0) + piece * Piece;

  Corners<Real> held{{{-1, -1, -1, -1}}, {}};
  Real sum[Piece] = {};
  const auto move_to = [&](const Vector<int, 4>& next) {
    Vector<T, Piece> points[4];
    bool leaves[4];
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      leaves[k] = exists && next[k] != held.points[k] && held.points[k] >= 0;
      points[k] =
          load_vector<T, Piece>(map.at(0, held.points[k]), leaves[k] && to_pixel.is_wanted());
    }
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      if (!leaves[k] || !to_points.is_wanted()) continue;
      Real terms[Piece];
#pragma unroll
      for (int c = 0; c < Piece; ++c) terms[c] = held.weights[k] * Real(own[c]);
      to_points.add(first_sum + std::int64_t{held.points[k]} * of_level.channels, terms);
    }
#pragma unroll
    for (int k = 0; k < 4; ++k) {
#pragma unroll
      for (int c = 0; c < Piece; ++c) {
        if (leaves[k]) sum[c] += held.weights[k] * Real(points[k][c]);
      }
      if (next[k] != held.points[k]) held.weights[k] = 0;
    }
    held.points = next;
  };

  const int end = min(first_centre + kCentresPerBlock, plan.centres);
#pragma unroll 1
  for (int centre = first_centre; centre < end; centre += kSteps) {
    run.place(centre, level);
    run.stage_gradients(first_piece);
    __syncthreads();
#pragma unroll 1
    for (int step = 0; step < run.steps(); ++step) {
      const Corners<Real> corners = run.corners(step);
      move_to(corners.points);
#pragma unroll
      for (int k = 0; k < 4; ++k) held.weights[k] += run.value(step) * corners.weights[k];
    }
    __syncthreads();
  }
  move_to({{-1, -1, -1, -1}});
  if (exists && run.has_pixel() && to_pixel.is_wanted())
    to_pixel.add(run.in_f1() * p.sums.f1.channels + piece * Piece, sum);
}

void sweep_backward(const dispatch::LookupBackwardArgs& args, dispatch::Context& context) {
  const SweepPlan plan(args, args.grad, kMostChannels, context);
  Gradients gradients(args.f1);
  const SweepBackwardParams params{plan, FeatureSums::start(args, gradients, context),
                                   ceil_div<int>(plan.centres, kCentresPerBlock),
                                   ceil_div(plan.groups * plan.pieces, kTeam)};
  const Grid grid =
      plan.grid(std::int64_t{params.centre_parts} * params.piece_parts * plan.level_count);
  with_stored(args.f1.dtype, [&]<class T>(T) {
    plan.with_piece<T, kMostChannels>([&]<int Piece>(std::integral_constant<int, Piece>) {
      launch(context, sweep_backward_kernel<T, Piece>, grid, params);
    });
  });
  gradients.finish(context);
}

}  // namespace

PERCEPT_REGISTER_CUDA(sweep_backward_stub, sweep_backward);

}  // namespace percept::cuda
