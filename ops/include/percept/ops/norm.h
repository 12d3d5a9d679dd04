// The fused norms, without a framework. docs/norms.md defines them.
#pragma once

#include <percept/ops/views.h>

namespace percept::ops {

enum class Activation : std::uint8_t { kNone, kRelu, kLeakyRelu, kSilu };
inline constexpr const char* kActivations[] = {"none", "relu", "leaky_relu", "silu"};
constexpr const char* word_of(Activation activation) {
  return kActivations[static_cast<int>(activation)];
}

// activation((x - mean) / sqrt(var + eps) * weight + bias + residual) over dimension 1.
namespace batch_norm_act {
struct Inputs {
  AnyView x;  // with 2 to 5 dimensions
  View<1> running_mean, running_var;
  View<1> weight = {}, bias = {};  // these may be absent
  AnyView residual = {};
};
struct Params {
  double eps = 1e-5;
  Activation activation = Activation::kNone;
  double negative_slope = 0.01;
};
// Absent if not wanted. Those of x and the residual have no gaps, and the same strides.
struct Gradients {
  AnyView x = {};
  View<1> weight = {}, bias = {};
  AnyView residual = {};
};

// `out` has the shape and type of x, and any strides. It may be x or the residual.
PERCEPT_EXPORT void run(Context& context, const Inputs& inputs, const AnyView& out,
                        const Params& params);
PERCEPT_EXPORT void backward(Context& context, const AnyView& grad, const Inputs& inputs,
                             const Gradients& grads, const Params& params);
}  // namespace batch_norm_act

// residual_activation(activation(group_norm(x)) + residual), with the channels in dimension 1.
namespace group_norm_act {
struct Inputs {
  AnyView x;                       // with 2 to 5 dimensions
  View<1> weight = {}, bias = {};  // these may be absent
  AnyView residual = {};
  View<3> moments = {};  // of x, from measure(); if absent, each call measures them again
};
struct Params {
  std::int64_t groups;
  double eps = 1e-5;
  Activation activation = Activation::kNone;
  double negative_slope = 0.01;
  Activation residual_activation = Activation::kNone;
};
// Absent if not wanted. Those of x and the residual have any strides.
using Gradients = batch_norm_act::Gradients;

// Each group's mean and variance, as float64 [N, groups, 2].
PERCEPT_EXPORT void measure(Context& context, const AnyView& x, View<3> moments);

// `out` has the shape and type of x, and any strides. It may be x or the residual.
PERCEPT_EXPORT void run(Context& context, const Inputs& inputs, const AnyView& out,
                        const Params& params);
PERCEPT_EXPORT void backward(Context& context, const AnyView& grad, const Inputs& inputs,
                             const Gradients& grads, const Params& params);
}  // namespace group_norm_act

}  // namespace percept::ops
