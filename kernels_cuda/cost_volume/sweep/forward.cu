// The sweep on CUDA. A warp takes a run (run.cuh), one centre and one level. The warps of a block
// have consecutive centres of one run, so they find its pixels and many of their points in the L1
// cache, whose bandwidth is the limit.
#include <bit>

#include "kernels_cuda/cost_volume/sweep/run.cuh"

namespace percept::cuda {
namespace {

using dispatch::sweep_stub;

// Half the warps that a multiprocessor can hold, each with the loads of several steps in flight.
constexpr int kBlocksPerMultiprocessor = 4;

struct SweepParams {
  SweepPlan plan;
  int sharers_log2;  // of a team's lanes, those that share a group
  double scale;
};

template <class T, int Piece>
__global__ void __launch_bounds__(kSweepThreads, sizeof(T) == 8 ? 2 : kBlocksPerMultiprocessor)
    sweep_kernel(const __grid_constant__ SweepParams p) {
  using Real = RealOf<T>;
  const SweepPlan& plan = p.plan;
  unsigned index = warp_in_grid();
  const int centre = plan.centres.peel(index), level = plan.level_count.peel(index);
  Run<T, kQuad> run(plan, index);  // so that each store fills whole sectors
  if (!run.exists()) return;
  run.place(centre, level);

  const int sharers = 1 << p.sharers_log2, share = run.member & (sharers - 1);
  for (int first = 0; first < plan.groups; first += kTeam >> p.sharers_log2) {
    const int group = first + (run.member >> p.sharers_log2);
    const int pieces = group < plan.groups && !run.images.is_void() ? int{plan.pieces} : 0;
    Real sums[kTeam] = {};
#pragma unroll 1
    for (int piece = share; piece < pieces; piece += sharers) {
      forget_memory();
      const int channel = (group * pieces + piece) * Piece;
      const PixelMap map = run.map(level, channel);
#pragma unroll
      for (int step = 0; step < kTeam; ++step) {
        const Corners<Real> corners = run.corners(step);
        const auto pixel = run.template features<Piece>(step, channel);
#pragma unroll
        for (int k = 0; k < 4; ++k)
          sums[step] +=
              corners.weight(k) * dot<Real>(pixel, corners.template load<T, Piece>(map, k));
      }
    }
    for (int other = 1; other < sharers; other *= 2) {
#pragma unroll
      for (Real& sum : sums) sum += __shfl_xor_sync(kAllLanes, sum, other);
    }
    if (share == 0 && group < plan.groups) run.store(level, group, centre, Real(p.scale), sums);
  }
}

void sweep(const dispatch::LookupArgs& args, dispatch::Context& context) {
  constexpr int kMostChannels = 8;
  const SweepPlan plan(args, args.out, kMostChannels, context);
  const auto sharers = static_cast<unsigned>(std::clamp<int>(plan.pieces, 1, kTeam));
  const SweepParams params{plan, static_cast<int>(std::bit_width(sharers)) - 1, args.scale};
  with_stored(args.f1.dtype, [&]<class T>(T) {
    plan.with_piece<T, kMostChannels>([&]<int Piece>(std::integral_constant<int, Piece>) {
      launch(context, sweep_kernel<T, Piece>, plan.grid<RealOf<T>>(plan.centres * plan.level_count),
             params);
    });
  });
}

}  // namespace

PERCEPT_REGISTER_CUDA(sweep_stub, sweep);

}  // namespace percept::cuda
