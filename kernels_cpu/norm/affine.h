// What the CPU norms share: the channels' coefficients, and the activations.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels_common/norm/batch_norm.h"
#include "kernels_cpu/exponential.h"
#include "kernels_cpu/storage.h"

namespace percept::cpu {

template <class Real>
struct Coefficients {
  Vec<Real> mean, scale, bias;

  PERCEPT_INLINE Vec<Real> apply(Vec<Real> x) const { return mul_add(x - mean, scale, bias); }
};

// A vector of channels from `first` on. `values` may be of any type, or absent.
template <class Real>
Vec<Real> read_channels(const dispatch::View<1>& values, std::int64_t first, Real if_absent) {
  Vec<Real> result(if_absent);
  if (!values) return result;
  const std::int64_t count = std::min<std::int64_t>(values.size[0] - first, kLanes<Real>);
  with_stored(values.dtype, [&]<class Stored>(Stored) {
    if constexpr (std::is_same_v<RealOf<Stored>, Real>) {
      result = load(values.at<const Stored>(first), count, values.stride[0]);
    } else {
      Real lanes[kLanes<Real>] = {};
      for (std::int64_t i = 0; i < count; ++i) lanes[i] = read_element<Real>(values, first + i);
      result = load(lanes);
    }
  });
  return result;
}

// A copy of all, each `repeats` times in a row, which are no more than a vector.
template <class Real>
[[gnu::noinline]] const Real* channel_values(const dispatch::View<1>& values, std::int64_t channels,
                                             std::int64_t repeats, Real if_absent,
                                             dispatch::Context& context) {
  Real* copy = context.scratch<Real>((channels + kLanes<Real>)*repeats + 2 * kLanes<Real>);
  for (std::int64_t c = 0; c < channels + kLanes<Real>; c += kLanes<Real>) {
    Real lanes[kLanes<Real>];
    store(repeats == 1 ? copy + c : lanes,
          c < channels ? read_channels<Real>(values, c, if_absent) : Vec<Real>(0));
    for (std::int64_t i = 0; repeats > 1 && i < kLanes<Real> && c + i <= channels; ++i)
      store(copy + (c + i) * repeats, Vec<Real>(lanes[i]));
  }
  return copy;
}

// Sets `count` channels from `first` on, unless `values` is absent.
[[gnu::noinline]] inline void write_channels(const dispatch::View<1>& values, std::int64_t first,
                                             std::int64_t count, const double* sums) {
  if (!values) return;
  with_stored(values.dtype, [&]<class Stored>(Stored) {
    using Real = RealOf<Stored>;
    for (std::int64_t c = 0; c < count; c += kLanes<Real>) {
      Real lanes[kLanes<Real>] = {};
      const auto narrow = [&](std::int64_t some) { std::copy_n(sums + c, some, lanes); };
      count - c >= kLanes<Real> ? narrow(kLanes<Real>) : narrow(count - c);
      store(values.at<Stored>(first + c), load(lanes), count - c, values.stride[0]);
    }
  });
}

template <class Real>
Vec<Real> inverse_deviations(const dispatch::BatchNormInputs& in, std::int64_t first) {
  return Vec<Real>(1) /
         sqrt(read_channels<Real>(in.variance, first, 1) + static_cast<Real>(in.eps));
}

// Each channel's coefficients `repeats` times in a row, and the channels in turn until there are
// `length` of them. A vector can be loaded from any of those.
template <class Real>
class CoefficientTable {
 public:
  CoefficientTable(const dispatch::BatchNormInputs& in, std::int64_t repeats, std::int64_t length,
                   dispatch::Context& context)
      : pitch_(length + kLanes<Real>), values_(context.scratch<Real>(3 * pitch_)) {
    const std::int64_t period = in.channels() * repeats;
    for (std::int64_t c = 0; c < in.channels(); c += kLanes<Real>) {
      store(values_ + c, read_channels<Real>(in.mean, c, 0));
      store(values_ + pitch_ + c,
            read_channels<Real>(in.weight, c, 1) * inverse_deviations<Real>(in, c));
      store(values_ + 2 * pitch_ + c, read_channels<Real>(in.bias, c, 0));
    }
    for (Real* row = values_; row < values_ + 3 * pitch_; row += pitch_) {
      for (std::int64_t c = in.channels() - 1; repeats > 1 && c >= 0; --c) {
        std::fill_n(row + c * repeats, repeats, Real{row[c]});
      }
      for (std::int64_t i = period; i < pitch_; ++i) row[i] = row[i - period];
    }
  }

  PERCEPT_INLINE Coefficients<Real> from(std::int64_t i) const {
    return {load(values_ + i), load(values_ + pitch_ + i), load(values_ + 2 * pitch_ + i)};
  }
  PERCEPT_INLINE Coefficients<Real> broadcast(std::int64_t i) const {
    return {values_[i], values_[pitch_ + i], values_[2 * pitch_ + i]};
  }

 private:
  std::int64_t pitch_;
  Real* values_;
};

template <class Real>
PERCEPT_INLINE Vec<Real> relu(Vec<Real> z) {
  return select(z < Vec<Real>(0), Vec<Real>(0), z);
}

template <class Real>
class Activator {
  using V = Vec<Real>;
  using enum dispatch::Activation;

 public:
  Activator(dispatch::Activation kind, double negative_slope)
      : kind_(kind), slope_(static_cast<Real>(negative_slope)) {}

  bool is(dispatch::Activation kind) const { return kind_ == kind; }

  // NaN stays NaN.
  PERCEPT_INLINE V operator()(V z) const {
    if (kind_ == kNone) return z;
    if (kind_ == kRelu) return relu(z);
    return kind_ == kLeakyRelu ? select(z < V(0), z * slope_, z) : z * sigmoid(z);
  }

  // The gradient before the activation.
  PERCEPT_INLINE V backward(V z, V grad) const {
    if (kind_ == kNone) return grad;
    if (kind_ == kRelu) return select(z <= V(0), V(0), grad);
    if (kind_ == kLeakyRelu) return select(z > V(0), grad, grad * slope_);
    const V s = sigmoid(z);
    return grad * s * mul_add(z, V(1) - s, V(1));
  }

 private:
  dispatch::Activation kind_;
  Real slope_;
};

}  // namespace percept::cpu
