// out = min(activation(conv2d(input, weight) + bias), ceiling), summed in float32, for the
// convolutions that leave most of a dense kernel's tile empty.
#pragma once

#include <cstdint>

#include "kernels_common/norm/batch_norm.h"

namespace percept::dispatch {

inline constexpr int kFewChannels = 8;

enum class ThinKind : std::uint8_t {
  kFewOutputs,  // the weight is stored as [KH, KW, O, C]
  kFewInputs,   // as [KH, KW, C, O], and the input has any strides
  kDepthwise,   // as [KH, KW, 1, O]
};

// The input, the weight and `out` have one type, which is not float64, and are not empty. The
// channels of a pixel are consecutive.
struct ThinConvolutionArgs {
  ThinKind kind;
  View<4> input;   // [N, C, H, W]
  View<4> weight;  // [O, C / groups, KH, KW]
  View<1> bias;    // of any type; may be absent
  int stride_y, stride_x, padding_y, padding_x;
  Activation activation;
  float negative_slope, ceiling;
  View<4> out;  // [N, O, OH, OW]

  PERCEPT_HOST_DEVICE int inputs() const { return static_cast<int>(input.size[1]); }
  PERCEPT_HOST_DEVICE int height() const { return static_cast<int>(input.size[2]); }
  PERCEPT_HOST_DEVICE int width() const { return static_cast<int>(input.size[3]); }
  PERCEPT_HOST_DEVICE int kernel_height() const { return static_cast<int>(weight.size[2]); }
  PERCEPT_HOST_DEVICE int kernel_width() const { return static_cast<int>(weight.size[3]); }
  PERCEPT_HOST_DEVICE int taps() const { return kernel_height() * kernel_width(); }
  PERCEPT_HOST_DEVICE int outputs() const { return static_cast<int>(out.size[1]); }
  PERCEPT_HOST_DEVICE int out_height() const { return static_cast<int>(out.size[2]); }
  PERCEPT_HOST_DEVICE int out_width() const { return static_cast<int>(out.size[3]); }
};

PERCEPT_DECLARE_STUB(thin_convolution_stub, ThinConvolutionArgs);

}  // namespace percept::dispatch
