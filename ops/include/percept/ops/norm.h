// Batch normalisation with frozen statistics, without a framework. docs/batch-norm.md defines it.
#pragma once

#include <percept/ops/views.h>

namespace percept::ops {

enum class Activation : std::uint8_t { kNone, kRelu, kLeakyRelu, kSilu };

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

}  // namespace percept::ops
