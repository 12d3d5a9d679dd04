// The features' gradients of the sweep on CUDA. A warp takes a run (run.cuh), a few centres, one
// level and a team's worth of pieces. It gathers for the pixels, which waits on the L1 cache, or
// scatters to the points, which waits on the L2 cache's atomics; neighbours do both at once.
#include "kernels_cuda/cost_volume/lookup/feature_sums.cuh"
#include "kernels_cuda/cost_volume/sweep/run.cuh"

namespace percept::cuda {
namespace {

using dispatch::ceil_div;
using dispatch::sweep_backward_stub;

// The widest atomic.
constexpr int kMostChannels = 4;

// A pixel's sum is added to memory once for this many centres. More would leave too few warps.
constexpr int kCentresPerWarp = 8;

struct SweepBackwardParams {
  SweepPlan plan;
  FeatureSums sums;
  Extent centre_parts, piece_parts;
};

struct Share {
  int first_centre, end_centre, level, group, channel;
  bool exists;  // the last team's worth of pieces may be short
};

template <class T, int Piece, class Real>
__device__ __forceinline__ void gather_for_pixels(Run<T, kTeam>& run, const Share& share,
                                                  const Accumulator& to) {
  const PixelMap map = run.map(share.level, share.channel);
  Real sums[kTeam][Piece] = {};
#pragma unroll 1
  for (int centre = share.first_centre; centre < share.end_centre; ++centre) {
    Real grads[kTeam];
    run.load(share.level, share.group, centre, grads);
    run.place(centre, share.level);
#pragma unroll
    for (int step = 0; step < kTeam; ++step) {
      const Corners<Real> corners = run.corners(step);
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        const auto point = corners.template load<T, Piece>(map, k);
        const Real weight = corners.exists(k) ? grads[step] * corners.weight(k) : 0;
#pragma unroll
        for (int c = 0; c < Piece; ++c) sums[step][c] += weight * Real(point[c]);
      }
    }
  }
  const Adder<Real> adder(to, static_cast<int>(run.images.map));
#pragma unroll
  for (int step = 0; step < kTeam; ++step) {
    if (share.exists && run.has_pixel(step))
      adder.add(run.in_f1(step) * to.channels + share.channel, sums[step]);
  }
}

// Neighbouring pixels share half their corners, and a shared point is the same corner of both. So a
// lane keeps a sum for each corner, and adds it to memory only when another point takes its place.
template <class T, int Piece, class Real>
__device__ __forceinline__ void scatter_to_points(Run<T, kTeam>& run, const Share& share,
                                                  const Accumulator& to) {
  const int image = static_cast<int>(run.images.map);
  const Adder<Real> adder(to, image);
  Corners<Real> held{make_int4(-1, -1, -1, -1), {}};
  Real sums[4][Piece] = {};
  const auto move_to = [&](const Corners<Real>& next) {
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      if (next.row(k) == held.row(k) && next.column(k) == held.column(k)) continue;
      if (share.exists && held.exists(k))
        adder.add(to.pixel(image, held.row(k), held.column(k)) + share.channel, sums[k]);
#pragma unroll
      for (Real& sum : sums[k]) sum = 0;
    }
    held = next;
  };

  __syncwarp();
  Vector<T, Piece> pixels[kTeam];
#pragma unroll
  for (int step = 0; step < kTeam; ++step)
    pixels[step] = run.template features<Piece>(step, share.channel);
#pragma unroll 1
  for (int centre = share.first_centre; centre < share.end_centre; ++centre) {
    Real grads[kTeam];
    run.load(share.level, share.group, centre, grads);
    run.place(centre, share.level);
#pragma unroll
    for (int step = 0; step < kTeam; ++step) {
      move_to(run.corners(step));
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        const Real weight = grads[step] * held.weight(k);
#pragma unroll
        for (int c = 0; c < Piece; ++c) sums[k][c] += weight * Real(pixels[step][c]);
      }
    }
  }
  move_to({make_int4(-1, -1, -1, -1), {}});
}

template <class T, int Piece>
__global__ void __launch_bounds__(kSweepThreads, sizeof(T) == 8 ? 1 : 2)
    sweep_backward_kernel(const __grid_constant__ SweepBackwardParams p) {
  const SweepPlan& plan = p.plan;
  unsigned index = warp_in_grid() / 2;
  Share share;
  share.first_centre = p.centre_parts.peel(index) * kCentresPerWarp;
  share.end_centre = min(share.first_centre + kCentresPerWarp, plan.centres);
  unsigned piece = p.piece_parts.peel(index) * kTeam + threadIdx.x % kTeam;
  share.level = plan.level_count.peel(index);
  share.exists = piece < plan.groups * plan.pieces;
  if (!share.exists) piece = 0;
  share.channel = static_cast<int>(piece) * Piece;
  plan.pieces.peel(piece);
  share.group = static_cast<int>(piece);

  Run<T, kTeam> run(plan, index);
  if (run.images.is_void()) return;
  const bool gathers = warp_in_grid() % 2 == 0;
  const Accumulator& to = gathers ? p.sums.f1 : p.sums.levels[share.level];
  if (to.sums == nullptr) return;
  if (gathers) return gather_for_pixels<T, Piece, RealOf<T>>(run, share, to);
  scatter_to_points<T, Piece, RealOf<T>>(run, share, to);
}

void sweep_backward(const dispatch::LookupBackwardArgs& args, dispatch::Context& context) {
  const SweepPlan plan(args, args.grad, kMostChannels, context);
  Gradients gradients(args.f1);
  const SweepBackwardParams params{plan, FeatureSums::start(args, gradients, context),
                                   ceil_div<int>(plan.centres, kCentresPerWarp),
                                   ceil_div(plan.groups * plan.pieces, kTeam)};
  const std::int64_t warps =
      std::int64_t{2} * params.centre_parts * params.piece_parts * plan.level_count;
  with_stored(args.f1.dtype, [&]<class T>(T) {
    plan.with_piece<T, kMostChannels>([&]<int Piece>(std::integral_constant<int, Piece>) {
      launch(context, sweep_backward_kernel<T, Piece>, plan.grid<RealOf<T>>(warps), params);
    });
  });
  gradients.finish(context);
}

}  // namespace

PERCEPT_REGISTER_CUDA(sweep_backward_stub, sweep_backward);

}  // namespace percept::cuda
