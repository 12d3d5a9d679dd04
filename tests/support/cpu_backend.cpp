#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <new>

#include "dispatch/capability.h"
#include "tests/support/backend.h"

namespace percept::test {

dispatch::DeviceType device_type() { return dispatch::DeviceType::kCpu; }

std::shared_ptr<void> allocate_exactly(std::size_t bytes) {
  constexpr std::align_val_t kAlignment{64};
  return {::operator new(bytes, kAlignment), [](void* p) { ::operator delete(p, kAlignment); }};
}

void copy_bytes(void* target, const void* source, std::size_t bytes) {
  std::copy_n(static_cast<const char*>(source), bytes, static_cast<char*>(target));
}

// ctest names the tier that it expects, so that the library is not asked to confirm itself.
const char* expected_kernel() {
  const char* named = std::getenv("PERCEPT_TEST_EXPECTS");
  return named != nullptr ? named : name_of(dispatch::current_capability());
}

}  // namespace percept::test

int main(int argc, char** argv) {
  using namespace percept::dispatch;
  testing::InitGoogleTest(&argc, argv);
  const char* asked = std::getenv("ATEN_CPU_CAPABILITY");
  if (asked != nullptr && parse_capability(asked) > best_capability()) {
    std::cout << "This machine cannot run " << asked << '\n';
    return PERCEPT_SKIPPED;
  }
  return RUN_ALL_TESTS();
}
