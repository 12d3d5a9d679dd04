// Modules for LibTorch's C++ frontend. Its headers are slow to compile, so percept.h leaves this
// out.
#pragma once

#include <percept/norm.h>
#include <torch/nn/cloneable.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/common.h>
#include <torch/nn/modules/container/any_value.h>
#include <torch/nn/pimpl.h>

#include <ostream>
#include <string>
#include <utility>
#include <vector>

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

  void pretty_print(std::ostream& stream) const override {
    stream << "percept::nn::BatchNormAct(num_features=" << options.num_features
           << ", eps=" << options.eps << ", affine=" << (options.affine ? "true" : "false")
           << ", activation=" << options.activation << ", negative_slope=" << options.negative_slope
           << ")";
  }

  BatchNormActOptions options;
  at::Tensor weight, bias, running_mean, running_var, num_batches_tracked;

 protected:
  FORWARD_HAS_DEFAULT_ARGS({1, torch::nn::AnyValue(at::Tensor())})
};

class BatchNormAct : public torch::nn::ModuleHolder<BatchNormActImpl> {
 public:
  using ModuleHolder::ModuleHolder;

  // With copies of the state of a torch::nn::BatchNorm1d, 2d or 3d. A subclass is tried out, and
  // refused if its forward does more than the norm and `activation`.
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
    fused.check_against(*norm.ptr());
    return fused;
  }

 private:
  template <std::size_t Sides, class Derived>
  static std::size_t sides_of(const torch::nn::BatchNormImplBase<Sides, Derived>&) {
    return Sides;
  }

  template <class Norm>
  void check_against(Norm& norm) {
    using torch::nn::BatchNorm1dImpl, torch::nn::BatchNorm2dImpl, torch::nn::BatchNorm3dImpl;
    constexpr bool kIsPlain = std::is_same_v<Norm, BatchNorm1dImpl> ||
                              std::is_same_v<Norm, BatchNorm2dImpl> ||
                              std::is_same_v<Norm, BatchNorm3dImpl>;
    if constexpr (!kIsPlain && requires(at::Tensor x) { sides_of(norm), x = norm.forward(x); }) {
      const at::Tensor& mean = norm.running_mean;
      if (mean.is_meta()) return;
      const torch::NoGradGuard no_gradients;
      std::vector<std::int64_t> shape(2 + sides_of(norm), 1), repeats = shape;
      shape[0] = -1, repeats[1] = mean.size(0);
      const at::Tensor x = torch::linspace(-8, 8, 33).sinh().view(shape).repeat(repeats).to(mean);
      const bool was_training = norm.is_training();
      norm.eval();
      const at::Tensor theirs = norm.forward(x.clone());
      norm.train(was_training);
      const BatchNormActOptions& options = impl_->options;
      const at::Tensor ours = impl_->forward(x), ones = torch::ones_like(mean);
      const at::Tensor activated = batch_norm_act(theirs, ones * 0, ones, {}, {}, 0, {},
                                                  options.activation, options.negative_slope);
      TORCH_CHECK(ours.allclose(theirs, 1e-2, 1e-2) || ours.allclose(activated, 1e-2, 1e-2),
                  "BatchNormAct: the forward of ", c10::demangle(typeid(norm).name()),
                  " is not a batch norm followed by the activation '", options.activation, "'");
    }
  }
};

}  // namespace percept::nn
