// The window lookup: each pixel of f1 against a window of taps in every level of f2.
//
//   out[b, l, i, j, y, x] = scale * <f1[b, :, y, x], levels[l][b, :] sampled at tap (i, j)>
//
// Inputs have any strides. Features and the result share one type, and the result is not empty.
#pragma once

#include "dispatch/stub.h"
#include "dispatch/stubs/cost_volume/limits.h"
#include "dispatch/stubs/cost_volume/window.h"
#include "dispatch/view.h"

namespace percept::dispatch {

struct LookupInputs {
  View<4> f1;                  // [B, C, H, W]
  View<4> levels[kMaxLevels];  // [B, C, H_l, W_l], possibly empty
  int level_count;
  View<4> position;  // see Window::place
  Window window;
  double scale;
};

struct LookupArgs : LookupInputs {
  View<6> out;  // [B, L, taps y, taps x, H, W], unit stride along W
};

// A pixel whose position is NaN gives the features no gradient.
struct LookupBackwardArgs : LookupInputs {
  View<6> grad;  // of the result
  // Both are contiguous or channels-last, and absent if not wanted.
  View<4> grad_f1;
  View<4> grad_levels[kMaxLevels];
  bool deterministic;
};

// For windows that blend.
struct LookupPositionGradArgs : LookupInputs {
  View<6> grad;
  View<4> grad_position;  // [B, 2, H, W], of the type that the features are computed in
};

PERCEPT_DECLARE_STUB(lookup_stub, LookupArgs);
PERCEPT_DECLARE_STUB(lookup_backward_stub, LookupBackwardArgs);
PERCEPT_DECLARE_STUB(lookup_position_grad_stub, LookupPositionGradArgs);

}  // namespace percept::dispatch
