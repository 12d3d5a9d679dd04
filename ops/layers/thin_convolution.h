// activation(conv2d(input, weight) + bias) for tp.freeze, where the convolution has few outputs or
// few inputs, or is depthwise. The weight has PyTorch's shape, and each call copies one that is not
// stored as dispatch::ThinKind says.
#pragma once

#include "ops/description.h"

namespace percept::ops::thin_convolution {

inline constexpr const char* kName = "_thin_convolution";

// Those of the norms, and ReLU with a ceiling of 6.
enum class Activation : std::uint8_t { kNone, kRelu, kLeakyRelu, kSilu, kRelu6 };
inline constexpr const char* kActivations[] = {"none", "relu", "leaky_relu", "silu", "relu6"};

struct Params {
  Pair stride = 1, padding = 0;
  std::int64_t groups = 1;
  Activation activation = Activation::kNone;
  double negative_slope = 0.01;
};

// `out` is channels-last, or a slice of such a map. The bias may be absent.
void run(Context& context, const View<4>& input, const View<4>& weight, const View<1>& bias,
         const View<4>& out, const Params& params);

// As in a description, which the runtimes would take for one of their operators.
template <class F>
struct Operands {
  static constexpr const char* kName = thin_convolution::kName;
  Tensor<F> input, weight, bias;
  Params params{};

  Arguments<F> arguments() {
    return {{"input", &input},
            {"weight", &weight},
            {"bias", &bias, kOptional},
            {"stride", &params.stride},
            {"padding", &params.padding},
            {"groups", &params.groups},
            {"activation", Choice(&params.activation, kActivations)},
            {"negative_slope", &params.negative_slope}};
  }
};

// What it takes to view the tensors. run() checks their sizes.
template <class F>
void check_tensors(TensorOf<F> input, TensorOf<F> weight, TensorOf<F> bias, TensorOf<F> out) {
  const Checks<F> check(kName);
  const Named<F> first{"input", input};
  check.rank(first, 4, "[N, C, H, W]");
  check.floating(first);
  check.that(F::dtype(input) != DType::kFloat64,
             "input must be float16, bfloat16 or float32, got float64");
  const auto check_map = [&](Named<F> map, const char* layout) {
    check.rank(map, 4, layout);
    check.same_dtype(map, first);
    check.same_device(map, first);
  };
  check_map({"weight", weight}, "[O, C / groups, KH, KW]");
  check_map({"out", out}, "[N, O, OH, OW]");
  if (!F::is_given(bias)) return;
  check.rank({"bias", bias}, 1, "[O]");
  check.floating({"bias", bias});
  check.same_device({"bias", bias}, first);
}

}  // namespace percept::ops::thin_convolution
