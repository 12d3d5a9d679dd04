// Reading and writing images at moved positions, without a framework. docs/warping.md defines each.
//
// Positions and weights may be of any floating type. Each `backward` takes `grad`, the gradient of
// the result, and fills the gradients that are not absent. They have the shapes and types of what
// they belong to. Whatever is written and is [B, C, H, W] may be contiguous or channels-last.
//
// `deterministic` matters on a GPU: it is slower, but the sums repeat bit for bit.
#pragma once

#include <percept/ops/taps.h>
#include <percept/ops/views.h>

namespace percept::ops {

// input [B, C, H, W], coords [B, N, 2] -> [B, N, (2 ry + 1) (2 rx + 1), C].
namespace sample_patches {
struct Params {
  Pair radius = 0;
  Padding padding = Padding::kZeros;
  Order order = Order::kYX;
  bool deterministic = false;
};
struct Gradients {
  View<4> input;
  View<3> coords;
};
PERCEPT_EXPORT Shape<4> result_shape(const View<4>& input, const View<3>& coords,
                                     const Params& params);
PERCEPT_EXPORT void run(Context& context, const View<4>& input, const View<3>& coords,
                        const View<4>& out, const Params& params);
PERCEPT_EXPORT void backward(Context& context, const View<4>& grad, const View<4>& input,
                             const View<3>& coords, const Gradients& grads, const Params& params);
}  // namespace sample_patches

// input [B, C, H2, W2], flow [B, 2, H, W] -> [B, C, H, W].
namespace warp {
struct Params {
  Padding padding = Padding::kZeros;
  bool deterministic = false;
};
struct Gradients {
  View<4> input, flow;
};
PERCEPT_EXPORT Shape<4> result_shape(const View<4>& input, const View<4>& flow);
PERCEPT_EXPORT void run(Context& context, const View<4>& input, const View<4>& flow,
                        const View<4>& out, const Params& params);
PERCEPT_EXPORT void backward(Context& context, const View<4>& grad, const View<4>& input,
                             const View<4>& flow, const Gradients& grads, const Params& params);
}  // namespace warp

// input [B, C, H, W], flow [B, 2, H, W], weight [B, 1, H, W] or absent -> [B, C, H, W].
namespace splat {
// What the sums are divided by, with s the splat of the weights alone.
enum class Normalize : std::uint8_t {
  kNone,
  kAdd,   // s + eps
  kClip,  // max(s, eps)
  kZero,  // s, where that is not 0
};
struct Params {
  Normalize normalize = Normalize::kNone;
  double eps = 1e-7;
  bool deterministic = false;
};
struct Gradients {
  View<4> input, flow, weight;
};
PERCEPT_EXPORT Shape<4> result_shape(const View<4>& input, const View<4>& flow,
                                     const View<4>& weight, const Params& params);
PERCEPT_EXPORT void run(Context& context, const View<4>& input, const View<4>& flow,
                        const View<4>& weight, const View<4>& out, const Params& params);
PERCEPT_EXPORT void backward(Context& context, const View<4>& grad, const View<4>& input,
                             const View<4>& flow, const View<4>& weight, const Gradients& grads,
                             const Params& params);
}  // namespace splat

}  // namespace percept::ops
