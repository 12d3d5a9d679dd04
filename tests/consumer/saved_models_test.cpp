// Runs what save_models.py left in $PERCEPT_TEST_MODELS, beside the same calls written in C++.
#include <ATen/ops/arange.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/randn.h>
#include <percept/percept.h>
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>

#include <filesystem>

#include "devices.h"

#if __has_include(<torch/csrc/jit/serialization/import.h>)
#include <torch/csrc/jit/serialization/import.h>
#define HAS_TORCHSCRIPT
#endif

namespace {

using Tensors = std::vector<at::Tensor>;

class SavedModels : public testing::Test {
 protected:
  void SetUp() override {
    const char* folder = std::getenv("PERCEPT_TEST_MODELS");
    if (folder == nullptr) GTEST_SKIP() << "no models were saved";
    folder_ = folder;
  }

  // The batch is not the one that was exported.
  static Tensors inputs(at::Device device) {
    const auto map = [&](int channels) { return at::randn({3, channels, 10, 12}, device); };
    return {map(8), map(8), map(2)};
  }

  static void expect_results(const Tensors& actual, const Tensors& in) {
    const at::Tensor &f2 = in[1], &position = in[2];
    const at::Tensor mean = at::arange(8, f2.options()).div(8), ones = at::ones({8}, f2.options());
    const at::Tensor f1 =
        percept::batch_norm_act(in[0], mean, ones, {}, {}, 1e-5, f2, "silu").mul(2);
    const Tensors expected{percept::sample_cost_volume(f1, f2, position, {1, 2}),
                           percept::correlation(f1, f2, 1, 3),
                           percept::FlowPyramid(f1, f2, 2, 1)(position),
                           percept::StereoPyramid(f1, f2, 2, 1)(position),
                           percept::groupwise_cost_volume(f1, f2, 4, 2),
                           percept::concat_cost_volume(f1, f2, 4)};
    ASSERT_EQ(actual.size(), expected.size());
    for (std::size_t i = 0; i < actual.size(); ++i) {
      EXPECT_TRUE(actual[i].allclose(expected[i], 1e-5, 1e-5)) << "result " << i;
    }
  }

  std::filesystem::path folder_;
};

#ifdef HAS_TORCHSCRIPT
TEST_F(SavedModels, TorchScript) {
  if (!exists(folder_ / "script.pt")) GTEST_SKIP() << "this torch cannot script";
  for (const at::Device device : devices()) {
    torch::jit::Module model = torch::jit::load(folder_ / "script.pt", device);
    const Tensors in = inputs(device);
    const auto results = model.forward({in[0], in[1], in[2]}).toTuple();
    Tensors actual;
    for (const c10::IValue& result : results->elements()) actual.push_back(result.toTensor());
    expect_results(actual, in);
  }
}
#endif

TEST_F(SavedModels, AotInductor) {
  for (const at::Device device : devices()) {
    torch::inductor::AOTIModelPackageLoader model(folder_ / (device.str() + ".pt2"));
    const Tensors in = inputs(device);
    expect_results(model.run(in), in);
  }
}

}  // namespace
