// Device memory between guards. A sanitizer is its own guard, and needs the exact size.
#include <gtest/gtest.h>

#include <cstdlib>

#include "tests/support/backend.h"

namespace percept::test {

bool is_sanitized() { return std::getenv("PERCEPT_TEST_SANITIZED") != nullptr; }

std::shared_ptr<void> allocate_on_device(std::size_t bytes) {
  if (is_sanitized()) return allocate_exactly(bytes);
  constexpr std::size_t kGuard = 256;
  static const std::vector<char> pattern(kGuard, -2);  // huge, as a float or an index
  const std::shared_ptr<void> whole = allocate_exactly(bytes + 2 * kGuard);
  char* begin = static_cast<char*>(whole.get()) + kGuard;
  for (char* guard : {begin - kGuard, begin + bytes}) copy_bytes(guard, pattern.data(), kGuard);
  return {begin, [whole, bytes](char* data) {
            for (char* guard : {data - kGuard, data + bytes}) {
              std::vector<char> found(kGuard);
              copy_bytes(found.data(), guard, kGuard);
              EXPECT_TRUE(found == pattern)
                  << "a write " << (guard < data ? "before" : "after") << " " << bytes << " bytes";
            }
          }};
}

}  // namespace percept::test
