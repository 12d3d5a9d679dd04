// The window lookup: each pixel of f1 against a window of taps in every level of f2.
//
//   out[b, l, i, j, y, x] = scale * <f1[b, :, y, x], levels[l][b, :] sampled at tap (i, j)>
//
// Inputs have any strides. Features and the result share one type, and the result is not empty.
#pragma once

#include "dispatch/stub.h"
#include "dispatch/stubs/cost_volume/window.h"
#include "dispatch/view.h"

namespace percept::dispatch {

inline constexpr int kMaxLevels = 16;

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

PERCEPT_DECLARE_STUB(lookup_stub, LookupArgs);

}  // namespace percept::dispatch
