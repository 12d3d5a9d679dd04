// The bilinear gather, its adjoint and its slopes. With f(p, q) the factor between site p and
// pixel q (sites.h), all three are derivatives of
//
//   the sum over c, p and q of values[c, p] * f(p, q) * image[c, q].
//
// Images are [B, C, image height, image width] and values [B, C, height, width], of one type and
// not empty. Inputs have any strides; those that are written are contiguous or channels-last.
#pragma once

#include "dispatch/stub.h"
#include "kernels_common/sampling/sites.h"

namespace percept::dispatch {

// The gradients of a flow or of centres, and of the weights, in the type that is computed in. They
// have any strides, and either may be absent.
struct SlopeMaps {
  View<4> of_positions, of_weights;

  PERCEPT_HOST_DEVICE explicit operator bool() const { return of_positions || of_weights; }
};

struct BilinearGatherArgs {
  Sites sites;
  View<4> image;
  View<4> out;  // may be absent

  // The values come with dots or with slopes. The dots are those of each site's values with its
  // corners: [B, 4, height, width], contiguous, in the type that is computed in. Outside the image
  // they mean nothing. Slopes are for a flow without a divisor, where each follows from one site's
  // dots.
  View<4> values = {}, dots = {};
  SlopeMaps slopes = {};
};

struct BilinearScatterArgs {
  Sites sites;
  View<4> values, image;
  bool deterministic;      // on CUDA, this needs weights
  bool by_corner = false;  // the image has one channel, and the values one for each corner
};

// All in the type that is computed in.
struct BilinearSlopesArgs {
  Sites sites;
  View<4> dots;
  View<4> scattered_dots;  // with a divisor: by corner, and divided. They give the totals' part
  SlopeMaps slopes;
};

PERCEPT_DECLARE_STUB(bilinear_gather_stub, BilinearGatherArgs);
PERCEPT_DECLARE_STUB(bilinear_scatter_stub, BilinearScatterArgs);
PERCEPT_DECLARE_STUB(bilinear_slopes_stub, BilinearSlopesArgs);

}  // namespace percept::dispatch
