// Chains of elementwise steps. A chain works on one float32 accumulator, which a step combines with
// an input, a constant or a value that was saved earlier. Its last value goes to the chain's out.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "dispatch/stub.h"
#include "dispatch/view.h"

namespace percept::dispatch {
namespace pointwise {

// These and the numbers of the enumerators are also in torch_percept/_freeze/steps.py.
inline constexpr int kMostChains = 8, kMostInputs = 6, kMostSteps = 32, kMostSaved = 3;
inline constexpr int kRank = 6, kInner = kRank - 1;

enum class Code : std::uint8_t {
  kStore,  // ends a chain, and is not among the steps that a kernel sees
  kLoad,
  kSave,
  kAdd,
  kSubtract,
  kSubtractFrom,
  kMultiply,
  kDivide,
  kDivideInto,
  kMinimum,
  kMaximum,
  kLeakyRelu,
  kNegate,  // from here on, steps have no operand
  kAbs,
  kRelu,
  kSigmoid,
  kTanh,
  kSilu,
  kGelu,
  kGeluTanh,
  kExp,
  kLog,
  kSqrt,
  kCount
};

enum class Source : std::uint8_t { kNone, kInput, kSaved, kConstant, kCount };

struct Step {
  Code code;
  Source source;
  std::uint8_t index;  // of the chain's input, or of the saved value
  float constant;
};

// The views have one shape, which is not empty, and are ordered and merged as ops/dimensions.h
// says. The first step is a load.
struct Chain {
  View<kRank> views[1 + kMostInputs];  // the out, and then the inputs
  Step steps[kMostSteps];
  int input_count = 0, step_count = 0;

  const View<kRank>& out() const { return views[0]; }
  const View<kRank>& input(int index) const { return views[1 + index]; }

  // The innermost dimension of an input that is transposed against the out, or else kInner.
  int crossing() const {
    for (int i = 0; i < input_count; ++i) {
      for (int dim = 0; dim < kInner && input(i).stride[kInner] > 1; ++dim) {
        if (input(i).stride[dim] == 1) return dim;
      }
    }
    return kInner;
  }
};

// gelu(x) is relu(x) - |x| P(-|x|), with the normal distribution P. These are the terms of a
// minimax polynomial for log2 P(-a), the highest first, which gives P to 4e-8. It falls for every a
// >= 0, and is past the least float at kGeluEnd.
inline constexpr std::array kGeluTerms{-1.11032625e-6F, 1.92701245e-5F, -9.56412769e-5F,
                                       -3.3842554e-4F,  7.29824556e-3F, -5.26354387e-2F,
                                       -0.459171027F,   -1.15110838F,   -1.0F};
inline constexpr float kGeluEnd = 16;

// gelu_tanh(x) is x sigmoid(x (kGeluLinear + kGeluCubic x^2)).
inline constexpr float kGeluLinear = 1.5957691216F, kGeluCubic = 0.044715F * kGeluLinear;

}  // namespace pointwise

struct PointwiseArgs {
  std::span<const pointwise::Chain> chains;  // at least one
};

PERCEPT_DECLARE_STUB(pointwise_stub, PointwiseArgs);

}  // namespace percept::dispatch
