// Linked with --gc-sections and without --whole-archive. Built twice: the program that only knows
// the schema's name refers to no symbol of the library, so the anchors alone keep it.
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/full.h>
#include <ATen/ops/zeros.h>
#include <gtest/gtest.h>

#include "tests/link/middle.h"

namespace {

c10::IValue call_by_name(const char* name, std::vector<c10::IValue> stack) {
  c10::Dispatcher::singleton().findSchemaOrThrow(name, "").callBoxed(stack);
  return stack.at(0);
}

class StaticLink : public testing::Test {
 protected:
  // Five channels of 2 * 3, and nothing to the left of the first pixel or right of the last.
  static void expect_volume(const at::Tensor& volume) {
    ASSERT_EQ(volume.sizes(), at::IntArrayRef({1, 1, 3, 1, 2}));
    const float* values = volume.const_data_ptr<float>();
    EXPECT_EQ(std::vector(values, values + 6), (std::vector<float>{0, 30, 30, 30, 30, 0}));
  }

  at::Tensor f1_ = at::full({1, 5, 1, 2}, 2.0), f2_ = at::full({1, 5, 1, 2}, 3.0);
  at::Tensor offset_ = at::zeros({1, 2, 1, 2});
};

#ifdef CALLS_FUNCTION
TEST_F(StaticLink, CallsByFunction) { expect_volume(by_function(f1_, f2_, offset_)); }
#endif

TEST_F(StaticLink, CallsBySchemaName) {
  const std::vector<std::int64_t> radius{0, 1};
  expect_volume(
      call_by_name("percept::sample_cost_volume", {f1_, f2_, offset_, radius, 1, "bilinear", 1.0})
          .toTensor());
}

TEST_F(StaticLink, KeepsEveryCudaRegistrar) {
  int stubs = 0;
  for (const auto& entry : call_by_name("percept::_info", {}).toGenericDict()) {
    if (!entry.key().toStringRef().starts_with("kernels/")) continue;
    ++stubs;
    EXPECT_EQ(entry.value().toListRef().back().toStringRef() == "cuda", LINKS_CUDA) << entry.key();
  }
  EXPECT_GT(stubs, 0);
}

}  // namespace
