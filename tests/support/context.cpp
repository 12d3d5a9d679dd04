#include <algorithm>
#include <thread>

#include "tests/support/backend.h"

namespace percept::test {

TestContext::TestContext(int threads) : threads_(threads) { device = device_type(); }

// All bits set is NaN in every type, which shows a read of scratch that nothing wrote.
void* TestContext::allocate(std::size_t bytes) {
  void* memory = scratch_.emplace_back(allocate_on_device(bytes)).get();
  if (!is_sanitized()) copy_bytes(memory, std::vector<char>(bytes, -1).data(), bytes);
  return memory;
}

void TestContext::run_ranges(std::int64_t count, std::int64_t grain, RangeFunction function,
                             const void* state) {
  const std::int64_t share = std::max(grain, (count + threads_ - 1) / threads_);
  std::vector<std::jthread> workers;
  for (std::int64_t begin = 0; begin < count; begin += share) {
    workers.emplace_back(function, begin, std::min(begin + share, count), state);
  }
}

}  // namespace percept::test
