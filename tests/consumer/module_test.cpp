// percept/nn.h.
#include <percept/nn.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/serialize.h>

#include <sstream>

#include "devices.h"

namespace {

torch::nn::BatchNorm2d trained_norm() {
  torch::nn::BatchNorm2d norm(5);
  norm(torch::randn({4, 5, 3, 3}) * 3 + 1);
  norm->weight.detach().normal_();
  norm->eval();
  return norm;
}

TEST(BatchNormAct, ReplacesNormAdditionAndRelu) {
  for (const at::Device device : devices()) {
    torch::nn::BatchNorm2d norm = trained_norm();
    norm->to(device);
    auto fused = percept::nn::BatchNormAct::from_batch_norm(norm, "relu");
    const at::Tensor x = torch::randn({2, 5, 4, 6}, device), residual = torch::randn_like(x);
    const at::Tensor actual = fused(x, residual), expected = (norm(x) + residual).relu();
    EXPECT_TRUE(actual.allclose(expected, 1e-5, 1e-5));
    (actual + expected).sum().backward();
    EXPECT_TRUE(fused->weight.grad().allclose(norm->weight.grad(), 1e-5, 1e-5));
  }
}

struct NormWithReluImpl : torch::nn::BatchNorm2dImpl {
  using BatchNorm2dImpl::BatchNorm2dImpl;
  at::Tensor forward(const at::Tensor& x) { return BatchNorm2dImpl::forward(x).relu(); }
};

TEST(BatchNormAct, KeepsTheActivationOfASubclassOrRefusesIt) {
  const torch::nn::ModuleHolder<NormWithReluImpl> norm(5);
  EXPECT_THROW(percept::nn::BatchNormAct::from_batch_norm(norm), c10::Error);
  const auto fused = percept::nn::BatchNormAct::from_batch_norm(norm, "relu");
  EXPECT_NE(c10::str(*fused).find("activation=relu"), std::string::npos);
}

TEST(BatchNormAct, LoadsASavedNormAndJoinsASequence) {
  torch::nn::BatchNorm2d norm = trained_norm();
  std::stringstream file;
  torch::save(norm, file);
  percept::nn::BatchNormAct fused(percept::nn::BatchNormActOptions{5});
  torch::load(fused, file);
  const at::Tensor x = torch::randn({2, 5, 4, 6});
  EXPECT_TRUE(torch::nn::Sequential(fused)->forward(x).allclose(norm(x), 1e-5, 1e-5));
}

}  // namespace
