#include "dispatch/stubs/lidar/order.h"

#include <algorithm>

#include "kernels_cpu/storage.h"

namespace percept::cpu {
namespace {

using dispatch::order_stub;
using dispatch::Scored;

void order(const dispatch::OrderArgs& args, dispatch::Context& context) {
  const std::int64_t count = args.scores.size[0];
  auto* entries = context.scratch<Scored>(count);
  for (std::int64_t i = 0; i < count; ++i)
    entries[i] = Scored::of(read_element<double>(args.scores, i), i);
  std::sort(entries, entries + count);
  for (std::int64_t i = 0; i < count; ++i) args.order[i] = entries[i].index;
}

}  // namespace

PERCEPT_REGISTER_CPU(order_stub, order);

}  // namespace percept::cpu
