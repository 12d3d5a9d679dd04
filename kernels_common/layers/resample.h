// Separable resampling by tables:
//
//   out[y, x] = sum over i, j of
//       rows.weights[y, i] * columns.weights[x, j] * input[rows.indices[y, i], columns.indices[x,
//       j]]
//
// A tap whose index is outside the input is skipped.
#pragma once

#include <cstdint>

#include "dispatch/stub.h"
#include "dispatch/view.h"

namespace percept::dispatch {

struct ResampleArgs {
  static constexpr int kMostTaps = 8;

  // Contiguous, with `taps` entries for each place in the out.
  struct Table {
    const std::int32_t* indices;
    const float* weights;
    int taps;
  };

  View<4> input, out;  // not empty, and with sizes below 2^31
  Table rows, columns;
};

PERCEPT_DECLARE_STUB(resample_stub, ResampleArgs);

}  // namespace percept::dispatch
