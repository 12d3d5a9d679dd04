// Linked with the lidar family alone.
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/ones.h>
#include <gmock/gmock.h>
#include <percept/lidar.h>

#include "devices.h"

TEST(Family, HasItsOwnOperatorsAndNoOthers) {
  for (const at::Device device : devices()) {
    const at::Tensor box = at::ones({1, 5}, device);
    EXPECT_EQ(percept::box_iou_bev(box, box).item<float>(), 1);
  }
  EXPECT_TRUE(c10::Dispatcher::singleton().findSchema({"percept::voxelize", ""}));
  EXPECT_FALSE(c10::Dispatcher::singleton().findSchema({"percept::correlation", ""}));
  const auto kernels = percept::info().kernels;
  EXPECT_FALSE(kernels.contains("lookup_stub"));
  EXPECT_EQ(kernels.at("nms_stub").back() == "cuda", LINKS_CUDA);
}
