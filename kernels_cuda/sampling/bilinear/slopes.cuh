// The gradients of one site's position and weight, from its dots.
#pragma once

#include "kernels_common/sampling/bilinear.h"

namespace percept::cuda::bilinear {

using dispatch::Cell;
using dispatch::kCorners;

template <class Real>
struct Slopes {
  Real x, y, weight;
};

// Those of the position, from the gradients of the corners' shares.
template <class Real>
__device__ __forceinline__ Slopes<Real> slopes_in(const Cell<Real>& cell,
                                                  const Real (&of_share)[kCorners]) {
  const auto mix = [](Real first, Real second, Real t) { return first * (1 - t) + second * t; };
  const auto [a, b, c, d] = of_share;
  return {cell.x.slides ? mix(b - a, d - c, cell.y.fraction) : 0,
          cell.y.slides ? mix(c - a, d - b, cell.x.fraction) : 0, 0};
}

// `scattered_dots` is as in BilinearSlopesArgs.
template <class Real>
__device__ __forceinline__ Slopes<Real> slopes_of_site(const dispatch::Sites& sites,
                                                       const Real (&dots)[kCorners],
                                                       const dispatch::View<4>& scattered_dots,
                                                       int batch, int y, int x) {
  const Cell<Real> cell = sites.cell<Real>(batch, y, x);
  const Real weight = sites.weight<Real>(batch, y, x);
  Real of_share[kCorners] = {}, of_weight = 0;
#pragma unroll
  for (int k = 0; k < kCorners; ++k) {
    if (!cell.has(k)) continue;
    Real dot = dots[k], per_dot = cell.share(k), own = weight;
    if (scattered_dots) {
      const auto [divisor, follows] = sites.divisor.at<Real>(batch, cell.row(k), cell.column(k));
      if (follows) dot -= *scattered_dots.at<const Real>(batch, 0, cell.row(k), cell.column(k));
      per_dot /= divisor, own /= divisor;
    }
    of_share[k] = own * dot;
    of_weight += per_dot * dot;
  }
  const Slopes<Real> slopes = slopes_in(cell, of_share);
  return {slopes.x, slopes.y, of_weight};
}

template <class Real>
__device__ __forceinline__ void store_slopes(const dispatch::SlopeMaps& to, int batch, int y, int x,
                                             const Slopes<Real>& slopes) {
  if (to.of_positions) {
    *to.of_positions.at<Real>(batch, 0, y, x) = slopes.x;
    *to.of_positions.at<Real>(batch, 1, y, x) = slopes.y;
  }
  if (to.of_weights) *to.of_weights.at<Real>(batch, 0, y, x) = slopes.weight;
}

}  // namespace percept::cuda::bilinear
