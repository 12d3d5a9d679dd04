#include "ops/layers/thin_convolution.h"

#include <limits>

#include "kernels_common/layers/thin_convolution.h"
#include "ops/norm/arguments.h"

namespace percept::ops::thin_convolution {
namespace {

using dispatch::kFewChannels;
using dispatch::ThinKind;

// These keep the kernels' coordinates, and their indices into shared memory, within 32 bits.
constexpr std::int64_t kMostWindow = 32, kMostChannels = 1 << 16, kMostSide = 1 << 24;

ThinKind checked_kind(const Checks<>& check, const View<4>& input, const View<4>& weight,
                      std::int64_t groups) {
  const std::int64_t inputs = check.in_range("the inputs", input.size[1], 1, kMostChannels);
  const std::int64_t outputs = check.in_range("the outputs", weight.size[0], 1, kMostChannels);
  check.that(groups == 1 ? std::min(inputs, outputs) <= kFewChannels
                         : groups == inputs && groups == outputs,
             "the convolution must be depthwise, or have one group and at most ", kFewChannels,
             " inputs or outputs, got ", inputs, " inputs, ", outputs, " outputs and ", groups,
             " groups");
  check.size_is({"weight", weight}, 1, inputs / groups, "the inputs of a group");
  if (groups > 1) return ThinKind::kDepthwise;
  return inputs > kFewChannels ? ThinKind::kFewOutputs : ThinKind::kFewInputs;
}

Shape<4> checked_shape(const Checks<>& check, const View<4>& input, const View<4>& weight,
                       const Params& params) {
  const Pair size{input.size[2], input.size[3]}, window{weight.size[2], weight.size[3]};
  check.in_range("the input's size", size, 1, kMostSide);
  check.in_range("the kernel's size", window, 1, kMostWindow);
  check.in_range("stride", params.stride, 1, kMostWindow);
  check.in_range("padding", params.padding, 0, kMostWindow);
  const Pair room{size.y + 2 * params.padding.y - window.y,
                  size.x + 2 * params.padding.x - window.x};
  check.that(room.y >= 0 && room.x >= 0, "the kernel must fit the padded input, got ", window,
             " for ", size, " with a padding of ", params.padding);
  return {input.size[0], weight.size[0], room.y / params.stride.y + 1,
          room.x / params.stride.x + 1};
}

// The view's values without gaps, with its dimensions in this order, the outermost first.
View<4> stored_as(Context& context, const View<4>& view, const std::array<int, 4>& order) {
  View<4> result = view;
  std::int64_t stride = 1;
  for (int i = 3; i >= 0; stride *= view.size[order[i--]]) result.stride[order[i]] = stride;
  if (same_strides(result, view)) return result;
  result.data = scratch_for(context, view.dtype, shape_of(view));
  copy(context, view, result);
  return result;
}

// CUDA's tiled kernels read a pixel's channels 16 bytes at a time. Copying a slice that does not
// allow that is much faster than doing without them.
bool splits_vectors(const Context& context, const View<4>& input) {
  const auto is_whole = [&](std::int64_t count) {
    return count * element_size(input.dtype) % 16 == 0;
  };
  return context.device == dispatch::DeviceType::kCuda && is_whole(input.size[1]) &&
         (reinterpret_cast<std::uintptr_t>(input.data) % 16 != 0 || !is_whole(input.stride[3]));
}

}  // namespace

void run(Context& context, const View<4>& input, const View<4>& weight, const View<1>& bias,
         const View<4>& out, const Params& params) {
  const Call call(context);
  const Checks check(kName);
  check_tensors<Views>(input, weight, bias, out);
  const ThinKind kind = checked_kind(check, input, weight, params.groups);
  check.shape_is({"out", out}, checked_shape(check, input, weight, params));
  if (Views::is_given(bias)) {
    check.size_is({"bias", bias}, 0, weight.size[0], "one value for each output");
  }
  if (out.numel() == 0) return;
  check.that(out.stride[1] == 1 || out.size[1] == 1,
             "out must be channels-last, or a slice of such a map, got strides ",
             Checks<>::Sizes(out.stride));
  check_no_repeats(check, {"out", out});
  check_apart(check, {{"out", out}}, {{"input", input}, {"weight", weight}, {"bias", bias}});

  const bool can_read =
      kind == ThinKind::kFewInputs || (input.stride[1] == 1 && !splits_vectors(context, input));
  const bool is_relu6 = params.activation == Activation::kRelu6;
  dispatch::thin_convolution_stub(
      context,
      {kind, can_read ? input : stored_as(context, input, {0, 2, 3, 1}),
       stored_as(context, weight,
                 kind == ThinKind::kFewOutputs ? std::array{2, 3, 0, 1} : std::array{2, 3, 1, 0}),
       bias, static_cast<int>(params.stride.y), static_cast<int>(params.stride.x),
       static_cast<int>(params.padding.y), static_cast<int>(params.padding.x),
       for_kernels(is_relu6 ? ops::Activation::kRelu
                            : static_cast<ops::Activation>(params.activation)),
       static_cast<float>(params.negative_slope),
       is_relu6 ? 6 : std::numeric_limits<float>::infinity(), out});
}

}  // namespace percept::ops::thin_convolution
