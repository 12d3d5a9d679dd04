// Deformable attention, without a framework. docs/deformable-attention.md defines it.
#pragma once

#include <percept/ops/views.h>

namespace percept::ops {

// value [B, S, G, D], locations [B, Q, G, L, K, 2] and weights [B, Q, G, L, K] -> [B, Q, G D], of
// the value's type. With `points`, the last two are [B, Q, G, P, 2] and [B, Q, G, P].
namespace deformable_attention {

// The (height, width) of each level. Their pixels add up to S.
struct Sizes {
  // In the host's memory, whatever the context's device.
  template <class List, class = std::enable_if_t<std::is_convertible_v<List, Span<const Pair>>>>
  Sizes(const List& pairs) : listed(pairs) {}

  // [L, 2], int32 or int64, on the context's device. A GPU is not waited for: there, sizes that do
  // not fit the value fill every result with NaN.
  Sizes(const View<2>& pairs) : tensor(pairs) {}

  Span<const Pair> listed = {};
  View<2> tensor = {};
};

struct Params {
  Span<const std::int64_t> points = {};  // of each level, which add up to P
  bool softmax = false;                  // of the weights, over the points of all levels
  bool deterministic = false;            // for the value's gradient on CUDA
};

// Those that are not absent are filled. They are contiguous, with the shapes and types of what they
// belong to.
struct Gradients {
  View<4> value;
  AnyView locations = {}, weights = {};
};

PERCEPT_EXPORT Shape<3> result_shape(const View<4>& value, const Sizes& sizes,
                                     const AnyView& locations, const AnyView& weights,
                                     const Params& params);
PERCEPT_EXPORT void run(Context& context, const View<4>& value, const Sizes& sizes,
                        const AnyView& locations, const AnyView& weights, const View<3>& out,
                        const Params& params);
PERCEPT_EXPORT void backward(Context& context, const View<3>& grad, const View<4>& value,
                             const Sizes& sizes, const AnyView& locations, const AnyView& weights,
                             const Gradients& grads, const Params& params);

}  // namespace deformable_attention
}  // namespace percept::ops
