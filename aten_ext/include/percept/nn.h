// Modules for LibTorch's C++ frontend. Its headers are slow to compile, so percept.h leaves this
// out.
#pragma once

#include <percept/norm.h>
#include <torch/nn/cloneable.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/common.h>
#include <torch/nn/modules/container/any_value.h>
#include <torch/nn/pimpl.h>

#include <string>
#include <utility>

namespace percept::nn {

struct BatchNormActOptions {
  std::int64_t num_features;
  double eps = 1e-5;
  bool affine = true;
  std::string activation = "none";
  double negative_slope = 0.01;
};

// batch_norm_act, with the parameters and buffers of a torch::nn::BatchNorm.
class BatchNormActImpl : public torch::nn::Cloneable<BatchNormActImpl> {
 public:
  explicit BatchNormActImpl(BatchNormActOptions given) : options(std::move(given)) {
    BatchNormActImpl::reset();
  }

  void reset() override {
    const auto filled = [&](double value) { return torch::full({options.num_features}, value); };
    weight =
        register_parameter("weight", options.affine ? filled(1) : at::Tensor(), options.affine);
    bias = register_parameter("bias", options.affine ? filled(0) : at::Tensor(), options.affine);
    running_mean = register_buffer("running_mean", filled(0));
    running_var = register_buffer("running_var", filled(1));
    num_batches_tracked = register_buffer("num_batches_tracked", torch::zeros({}, at::kLong));
  }

  at::Tensor forward(const at::Tensor& x, const at::Tensor& residual = {}) {
    return batch_norm_act(x, running_mean, running_var, weight, bias, options.eps, residual,
                          options.activation, options.negative_slope);
  }

  BatchNormActOptions options;
  at::Tensor weight, bias, running_mean, running_var, num_batches_tracked;

 protected:
  FORWARD_HAS_DEFAULT_ARGS({1, torch::nn::AnyValue(at::Tensor())})
};

class BatchNormAct : public torch::nn::ModuleHolder<BatchNormActImpl> {
 public:
  using ModuleHolder::ModuleHolder;

  // With copies of the state of a torch::nn::BatchNorm1d, 2d or 3d.
  template <class BatchNorm>
  static BatchNormAct from_batch_norm(const BatchNorm& norm, std::string activation = "none",
                                      double negative_slope = 0.01) {
    TORCH_CHECK(norm->running_mean.defined(), "BatchNormAct: the norm has no running statistics");
    BatchNormAct fused(BatchNormActOptions{norm->options.num_features(), norm->options.eps(),
                                           norm->options.affine(), std::move(activation),
                                           negative_slope});
    const auto copy = [](const auto& targets, const auto& sources) {
      for (const auto& target : targets) {
        const at::Tensor& source = sources[target.key()];
        target->set_data(source.detach().clone());
        target->set_requires_grad(source.requires_grad());
      }
    };
    copy(fused->named_parameters(), norm->named_parameters());
    copy(fused->named_buffers(), norm->named_buffers());
    return fused;
  }
};

}  // namespace percept::nn
