// This program names no symbol of torch, so --as-needed would leave the loader unable to find it.
#include <gmock/gmock.h>
#include <percept/runtime.h>

TEST(WithoutTorch, Starts) {
  EXPECT_THAT(percept::supported_cpu_capabilities(), testing::Contains(percept::cpu_capability()));
}
