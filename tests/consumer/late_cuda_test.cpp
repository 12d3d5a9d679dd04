// Linked with the CPU library alone.
#include <ATen/ops/ones.h>
#include <gmock/gmock.h>
#include <percept/percept.h>

#include "devices.h"

namespace {

using testing::Contains;
using testing::Each;
using testing::HasSubstr;
using testing::Not;
using testing::Pair;

float correlated_ones(at::Device device) {
  const at::Tensor ones = at::ones({1, 3, 4, 5}, device);
  return percept::correlation(ones, ones).sum().item<float>();
}

TEST(LateCuda, GainsTheKernels) {
  EXPECT_EQ(correlated_ones(at::kCPU), 60);
  EXPECT_THAT(percept::info().cuda_off_reason, HasSubstr("not loaded"));
  EXPECT_THAT(percept::info().kernels, Each(Pair(testing::_, Not(Contains("cuda")))));
  if (!LINKS_CUDA) {
    EXPECT_THAT(percept::load_cuda_library,
                testing::ThrowsMessage<c10::Error>(HasSubstr("libpercept_cuda.so")));
    return;
  }
  percept::load_cuda_library();
  percept::load_cuda_library();  // is harmless
  EXPECT_THAT(percept::info().kernels, Each(Pair(testing::_, Contains("cuda"))));
  for (const at::Device device : devices()) EXPECT_EQ(correlated_ones(device), 60);
}

}  // namespace
