// The gradients of positions and weights, from the gather's dots, where several sites make one: the
// taps of a patch, or the sites that share a divisor. A task takes a strip, or else one large
// patch.
#include <algorithm>

#include "kernels_cpu/sampling/strip_slopes.h"
#include "kernels_cpu/tasks.h"

namespace percept::cpu {
namespace {

using dispatch::bilinear_slopes_stub;

// It reads whole vectors.
template <class Real>
PERCEPT_INLINE Real sum_of(const Real* terms, int count) {
  Vec<Real> sums(0);
  for (; count > kLanes<Real>; count -= kLanes<Real>, terms += kLanes<Real>) sums += load(terms);
  return sum_lanes(sums + keep_lanes(load(terms), 0, count));
}

template <class Real>
void slopes_as(const dispatch::BilinearSlopesArgs& args, dispatch::Context& context) {
  const int taps = std::max(args.sites.taps, 1), in_task = std::max(kStrip / taps, 1) * taps;
  const std::int64_t sites = std::int64_t{args.sites.height} * args.sites.width;
  const std::int64_t parts = dispatch::ceil_div(sites, in_task);
  Tasks(context, args.dots.size[0] * parts, 16 * std::min<std::int64_t>(sites, in_task))
      .run([&](std::int64_t task, int) {
        const std::int64_t batch = task / parts, begin = task % parts * in_task;
        const std::int64_t end = std::min(sites, begin + in_task);
        std::int64_t patch = begin / taps;
        Real of_x = 0, of_y = 0;
        int tap = 0;
        for (std::int64_t first = begin; first < end; first += kStrip) {
          const Strip<Real> strip(args.sites, batch, first, end);
          alignas(kCacheLine) PerCorner<Real> slopes;
          for (int k = 0; k < kCorners; ++k) strip.read(args.dots, k, slopes[k]);
          args.scattered_dots ? turn_into_slopes<true>(strip, slopes, args.scattered_dots)
                              : turn_into_slopes<false>(strip, slopes);
          if (taps == 1) return write_slopes(strip, slopes, args.slopes);
          for (int i = 0, n = 0; i < strip.count; i += n) {
            n = std::min(taps - tap, strip.count - i);
            of_x += sum_of(slopes[0] + i, n), of_y += sum_of(slopes[1] + i, n);
            tap += n;
            if (tap < taps) continue;
            *args.slopes.of_positions.at<Real>(batch, 0, 0, patch) = of_x;
            *args.slopes.of_positions.at<Real>(batch, 1, 0, patch++) = of_y;
            of_x = of_y = 0, tap = 0;
          }
        }
      });
}

void bilinear_slopes(const dispatch::BilinearSlopesArgs& args, dispatch::Context& context) {
  with_real(args.dots.dtype, [&]<class Real>(Real) { slopes_as<Real>(args, context); });
}

}  // namespace

PERCEPT_REGISTER_CPU(bilinear_slopes_stub, bilinear_slopes);

}  // namespace percept::cpu
