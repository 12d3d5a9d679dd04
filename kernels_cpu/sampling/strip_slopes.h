// The gradients of a strip's positions and weights, from its dots.
#pragma once

#include <optional>

#include "kernels_cpu/sampling/corners.h"

namespace percept::cpu {

// Leaves the slopes along x and y and that of any weight in the first three rows of `dots`. With
// `Divides`, the sites have a divisor, and `scattered_dots` is as in BilinearSlopesArgs.
template <bool Divides, class Real>
void turn_into_slopes(const Strip<Real>& strip, PerCorner<Real>& dots,
                      const dispatch::View<4>& scattered_dots = {}) {
  const dispatch::Sites& sites = strip.sites;
  const bool is_weighted = static_cast<bool>(sites.weights), clamps = sites.clamps;
  alignas(kCacheLine) PerSite<Real> weights;
  if (is_weighted) strip.read(sites.weights, 0, weights);
  std::optional<Corners<Real>> totals, scattered;
  if constexpr (Divides) {
    totals.emplace(strip, sites.divisor.totals).choose(0);
    scattered.emplace(strip, scattered_dots).choose(0);
  }
  const Vec<Real> zero(0);
  for (int i = 0, count = strip.count; i < count; i += kLanes<Real>) {
    const Vec<Real> weight = is_weighted ? load(weights + i) : Vec<Real>(1);
    Vec<Real> of_share[kCorners], of_weight[kCorners], total[kCorners], of_total[kCorners];
    if constexpr (Divides) totals->get(i, total), scattered->get(i, of_total);
    unroll<kCorners>([&](auto k) __attribute__((always_inline)) {
      Vec<Real> dot = load(dots[k] + i), per_dot = strip.share(k, i), own = weight;
      if constexpr (Divides) {
        const auto [divisor, is_fixed] = divisors_of(sites.divisor, total[k]);
        dot = xsimd::select(is_fixed, dot, dot - of_total[k]);
        per_dot /= divisor, own /= divisor;
      }
      of_share[k] = own * dot, of_weight[k] = per_dot * dot;
    });
    if (!strip.is_interior(i)) {
      unroll<kCorners>([&](auto k) __attribute__((always_inline)) {
        of_share[k] = xsimd::select(strip.has(k, i), of_share[k], zero);
        of_weight[k] = xsimd::select(strip.has(k, i), of_weight[k], zero);
      });
    }
    const auto along = [&](const auto& axis, const auto& other, int second, int third)
        __attribute__((always_inline)) {
      const Vec<Real> slope = (of_share[second] - of_share[0]) * other.share(0, i) +
                              (of_share[3] - of_share[third]) * other.share(1, i);
      return clamps ? xsimd::select(load(axis.play + i) == zero, zero, slope) : slope;
    };
    store(dots[0] + i, along(strip.x, strip.y, 1, 2));
    store(dots[1] + i, along(strip.y, strip.x, 2, 1));
    if (is_weighted) store(dots[2] + i, of_weight[0] + of_weight[1] + of_weight[2] + of_weight[3]);
  }
}

// Where each site has a position of its own.
template <class Real>
void write_slopes(const Strip<Real>& strip, const PerCorner<Real>& slopes,
                  const dispatch::SlopeMaps& to) {
  for (int c = 0; to.of_positions && c < 2; ++c) strip.write(slopes[c], to.of_positions, c);
  if (to.of_weights) strip.write(slopes[2], to.of_weights, 0);
}

}  // namespace percept::cpu
