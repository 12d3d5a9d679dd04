#include "dispatch/capability.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <stdexcept>

#include "tests/support/backend.h"

namespace percept::test {
namespace {

using dispatch::Capability;
using dispatch::parse_capability;

TEST(Capability, ParsingIgnoresCaseAndSurroundingSpaces) {
  EXPECT_EQ(parse_capability("default"), Capability::kDefault);
  EXPECT_EQ(parse_capability("AVX"), Capability::kAvx);
  EXPECT_EQ(parse_capability(" Avx2\t\n"), Capability::kAvx2);
  EXPECT_EQ(parse_capability("avx512 "), Capability::kAvx512);
  for (const char* unknown : {"", " ", "av", "avx 2", "avx3", "neon"}) {
    EXPECT_EQ(parse_capability(unknown), std::nullopt) << unknown;
  }
}

TEST(Capability, IsTheExpectedOneAndStaysWhenTheEnvironmentChanges) {
  EXPECT_STREQ(name_of(dispatch::current_capability()), expected_kernel());
  const Capability before = dispatch::current_capability();
  setenv("PERCEPT_CPU_CAPABILITY", before == Capability::kDefault ? "avx" : "default", 1);
  EXPECT_EQ(dispatch::current_capability(), before);
  unsetenv("PERCEPT_CPU_CAPABILITY");
}

TEST(Capability, WarnsOnceIfTheEnvironmentWasNotFollowed) {
  const bool expected = std::getenv("PERCEPT_TEST_EXPECTS_WARNING") != nullptr;
  EXPECT_EQ(dispatch::take_capability_warning().has_value(), expected);
  EXPECT_EQ(dispatch::take_capability_warning(), std::nullopt);
}

TEST(Capability, CannotBeSetAboveTheHardware) {
  if (dispatch::best_capability() == Capability::kAvx512) GTEST_SKIP() << "nothing is above";
  const Capability before = dispatch::current_capability();
  EXPECT_THROW(set_capability(Capability::kAvx512), std::invalid_argument);
  EXPECT_EQ(dispatch::current_capability(), before);
}

}  // namespace
}  // namespace percept::test
