// convex_upsample against its definition, through the public functions, which pick the kernels' way
// through each layout.
#include <gmock/gmock.h>
#include <percept/ops/sampling.h>

#include <cmath>

#include "tests/support/array.h"
#include "tests/support/backend.h"

namespace percept::test {
namespace {

namespace op = ops::convex_upsample;

struct Upsampling {
  std::int64_t factor, channels, height, width;
  bool fine = false;  // the weights are [B, 9, f H, f W]
  Layout layout = Layout::kContiguous;
  DType dtype = DType::kFloat32, weight_type = DType::kFloat32;
  op::Params params = {.scale = 1.5};
};

struct Expected {
  Array out, of_input, of_weights;
};

Expected by_definition(const Upsampling& u, const Array& input, const Array& weights,
                       const Array& grad) {
  const std::int64_t f = u.factor;
  Expected e{Array(grad.shape()), Array(input.shape()), Array(weights.shape())};
  for_each_index({input.size(0), f * u.height, f * u.width}, [&](const Shape& at) {
    const auto b = at[0], row = at[1], column = at[2];
    const auto weight = [&](auto& array, int k) -> decltype(auto) {
      return u.fine ? array(b, k, row, column)
                    : array(b, (k * f + row % f) * f + column % f, row / f, column / f);
    };
    double w[9], slopes[9] = {}, sum = 0, mean = 0;
    for (int k = 0; k < 9; ++k) sum += std::exp(weight(weights, k));
    for (int k = 0; k < 9; ++k) {
      w[k] = u.params.softmax ? std::exp(weight(weights, k)) / sum : weight(weights, k);
      const auto y = row / f + k / 3 - 1, x = column / f + k % 3 - 1;
      if (y < 0 || y >= u.height || x < 0 || x >= u.width) continue;
      for (int c = 0; c < u.channels; ++c) {
        e.out(b, c, row, column) += u.params.scale * w[k] * input(b, c, y, x);
        e.of_input(b, c, y, x) += u.params.scale * w[k] * grad(b, c, row, column);
        slopes[k] += u.params.scale * input(b, c, y, x) * grad(b, c, row, column);
      }
      mean += w[k] * slopes[k];
    }
    for (int k = 0; k < 9; ++k) {
      weight(e.of_weights, k) = u.params.softmax ? w[k] * (slopes[k] - mean) : slopes[k];
    }
  });
  return e;
}

void check(const Upsampling& u) {
  const std::int64_t f = u.factor, batch = u.width < 100 ? 2 : 1;
  SCOPED_TRACE(testing::Message() << "f " << f << ", width " << u.width << ", fine " << u.fine
                                  << ", layout " << static_cast<int>(u.layout) << ", types "
                                  << static_cast<int>(u.dtype) << static_cast<int>(u.weight_type));
  const Array input = Array::random({batch, u.channels, u.height, u.width}, u.dtype, 1);
  const Array weights = Array::random(u.fine ? Shape{batch, 9, f * u.height, f * u.width}
                                             : Shape{batch, 9 * f * f, u.height, u.width},
                                      u.weight_type, 2);
  const Array grad = Array::random({batch, u.channels, f * u.height, f * u.width}, u.dtype, 3);
  const Expected expected = by_definition(u, input, weights, grad);

  const DeviceArray x(input, u.dtype, u.layout), w(weights, u.weight_type, u.layout);
  const DeviceArray incoming(grad, u.dtype, u.layout), out(grad.shape(), u.dtype);
  const DeviceArray of_x(input.shape(), u.dtype), of_w(weights.shape(), u.weight_type, u.layout);
  TestContext context;
  op::run(context, x.view<4>(), w.view<4>(), out.view<4>(), u.params);
  EXPECT_STREQ(context.served_by, expected_kernel());
  const auto backward = [&](const op::Gradients& grads) {
    op::backward(context, incoming.view<4>(), x.view<4>(), w.view<4>(), grads, u.params);
  };
  if (u.params.softmax) {
    backward({of_x.view<4>(), of_w.view<4>()});
  } else {
    backward({of_x.view<4>(), {}}), backward({{}, of_w.view<4>()});
  }
  EXPECT_TRUE(is_close(out.read(), expected.out, u.dtype));
  EXPECT_TRUE(is_close(of_x.read(), expected.of_input, u.dtype));
  EXPECT_TRUE(is_close(of_w.read(), expected.of_weights, u.weight_type));
}

TEST(Upsample, EveryLayoutAndFactor) {
  for (const Layout layout : {Layout::kContiguous, Layout::kChannelsLast, Layout::kGapped}) {
    for (const bool fine : {false, true}) {
      for (const int factor : {1, 2, 3, 4, 8}) check({factor, 2, 2, 19, fine, layout});
      check({10, 1, 1, 2, fine, layout, DType::kFloat32, DType::kFloat16, {.softmax = false}});
    }
  }
}

TEST(Upsample, EveryPairOfTypes) {
  for (const DType dtype : kAllTypes) {
    for (const DType weight_type : kAllTypes) {
      check({4, 3, 3, 5, false, Layout::kContiguous, dtype, weight_type});
      check({2, 1, 3, 5, true, Layout::kChannelsLast, dtype, weight_type});
    }
  }
}

TEST(Upsample, RowsOfSeveralSegments) {
  check({8, 1, 2, 101, false, Layout::kChannelsLast});
  check({2, 40, 2, 301});
}

TEST(Upsample, NoChannelsGiveTheWeightsAZeroGradient) {
  const DeviceArray weights(Array({1, 36, 2, 3}), DType::kFloat32);
  const DeviceArray of_weights(Shape{1, 36, 2, 3}, DType::kFloat32);
  TestContext context;
  op::backward(context, ops::contiguous<float>(nullptr, {1, 0, 4, 6}),
               ops::contiguous<float>(nullptr, {1, 0, 2, 3}), weights.view<4>(),
               {{}, of_weights.view<4>()}, {});
  EXPECT_THAT(of_weights.read().values(), testing::Each(0));
}

TEST(Upsample, RefusesAGradientThatRepeatsElements) {
  const DeviceArray input(Shape{1, 1, 2, 3}, DType::kFloat32);
  const DeviceArray weights(Shape{1, 9, 2, 3}, DType::kFloat32);
  auto repeating = weights.view<4>();
  repeating.stride[1] = 0;
  TestContext context;
  EXPECT_THAT(
      [&] {
        op::backward(context, input.view<4>(), input.view<4>(), weights.view<4>(), {{}, repeating},
                     {});
      },
      testing::ThrowsMessage<std::invalid_argument>(testing::HasSubstr("must not repeat")));
}

}  // namespace
}  // namespace percept::test
