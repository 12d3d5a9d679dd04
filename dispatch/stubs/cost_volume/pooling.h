// A pyramid's next level: the means of `rows` x 2 pixels. An odd last row or column is left out.
//
// All maps are [B, C, H, W] of one type, with unit stride along C. The one written is not empty.
#pragma once

#include "dispatch/stub.h"
#include "dispatch/view.h"

namespace percept::dispatch {

// Backward gives each pixel of `fine` its share of `coarse`, and adds `addend` if there is one.
struct PoolArgs {
  View<4> fine, coarse, addend;
  int rows;
};

PERCEPT_DECLARE_STUB(pool_stub, PoolArgs);
PERCEPT_DECLARE_STUB(pool_backward_stub, PoolArgs);

}  // namespace percept::dispatch
