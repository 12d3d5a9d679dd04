// tools/examples/depth_operator, loaded as a plug-in.
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/linspace.h>
#include <dlfcn.h>
#include <gmock/gmock.h>
#include <percept/dispatch/stub.h>
#include <percept/kit.h>

#include "../../tools/examples/depth_operator/depth.h"
#include "devices.h"

namespace {

class OwnOperator : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(library_, nullptr) << dlerror(); }

  void* library_ = dlopen(DEPTH_LIBRARY, RTLD_NOW | RTLD_LOCAL);
};

void expect_depths(at::Device device) {
  const auto to_depth = c10::Dispatcher::singleton()
                            .findSchemaOrThrow("example::to_depth", "")
                            .typed<at::Tensor(const at::Tensor&, double, double)>();
  const at::Tensor disparity = at::linspace(0, 90, 100'003, device);
  EXPECT_TRUE(to_depth.call(disparity, 380, 80).allclose(disparity.pow(-1).mul(380).clamp_max(80)));
}

TEST_F(OwnOperator, RunsOnEveryDevice) {
  for (const at::Device device : devices()) expect_depths(device);
  EXPECT_THAT(percept::info().kernels.at("depth_stub"), testing::Contains("default"));
}

// There is one dispatcher in the process, although the plug-in links percept::dispatch too.
TEST_F(OwnOperator, FollowsTheChosenTier) {
  const auto* stub = static_cast<decltype(depth_stub)*>(dlsym(library_, "depth_stub"));
  ASSERT_NE(stub, nullptr);
  EXPECT_THAT(percept::info().kernels.at("depth_stub"),
              testing::IsSupersetOf(percept::supported_cpu_capabilities()));
  for (const std::string& tier : percept::supported_cpu_capabilities()) {
    const percept::CpuCapabilityGuard guard(tier);
    expect_depths(at::kCPU);
    percept::kit::with_context(at::kCPU, [&](percept::dispatch::Context& context) {
      (*stub)(context, {});
      EXPECT_EQ(context.served_by, tier);
    });
  }
}

}  // namespace
