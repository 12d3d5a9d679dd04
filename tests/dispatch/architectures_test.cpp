#include "kernels_cuda/architectures.h"

#include <gmock/gmock.h>

namespace percept::cuda {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(Architectures, MachineCodeRunsWithinItsMajorVersion) {
  EXPECT_TRUE(has_code_for(86, "7.5 8.0"));
  EXPECT_TRUE(has_code_for(89, "8.6"));
  EXPECT_FALSE(has_code_for(80, "8.6"));
  EXPECT_FALSE(has_code_for(90, "8.0 10.0"));
}

TEST(Architectures, ATegraSharesNoMachineCode) {
  EXPECT_FALSE(has_code_for(87, "8.0 8.6"));
  EXPECT_FALSE(has_code_for(89, "8.7"));
  EXPECT_FALSE(has_code_for(101, "10.0"));
  EXPECT_TRUE(has_code_for(87, "8.0 8.7"));
  EXPECT_TRUE(has_code_for(110, "9.0+PTX"));
}

TEST(Architectures, PtxRunsOnAnythingNewer) {
  EXPECT_TRUE(has_code_for(120, "7.5-PTX"));
  EXPECT_FALSE(has_code_for(89, "9.0+PTX"));
}

TEST(Architectures, OnlyASupportedGpuIsAdvisedToRebuild) {
  EXPECT_THAT(describe_missing_code("T4", 75, "9.0"), HasSubstr("TORCH_CUDA_ARCH_LIST=7.5"));
  const std::string too_old = describe_missing_code("V100", 70, "9.0");
  EXPECT_THAT(too_old, HasSubstr("V100 (compute capability 7.0) is not supported"));
  EXPECT_THAT(too_old, Not(HasSubstr("Rebuild")));
}

}  // namespace
}  // namespace percept::cuda
