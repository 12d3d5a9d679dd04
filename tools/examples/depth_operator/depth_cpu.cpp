// Compiled once per tier, so the compiler vectorises the loop for each.
#include "depth.h"

static void depth(const DepthArgs& args, percept::dispatch::Context& context) {
  context.parallel_for(args.count, /*grain=*/1 << 15, [&](std::int64_t begin, std::int64_t end) {
    const DepthArgs own = args;  // which no store can alias
    for (std::int64_t i = begin; i < end; ++i) own.depth[i] = own(own.disparity[i]);
  });
}

PERCEPT_REGISTER_CPU(depth_stub, depth);
