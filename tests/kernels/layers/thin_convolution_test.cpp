#include "ops/layers/thin_convolution.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <limits>

#include "tests/kernels/norm/activation.h"
#include "tests/support/array.h"
#include "tests/support/backend.h"

namespace percept::test {
namespace {

namespace thin = ops::thin_convolution;

struct Convolution {
  Shape input;
  std::int64_t outputs;
  ops::Pair window, stride, padding;
  bool is_depthwise = false;
};

Array convolved(const Array& input, const Array& weight, const Array& bias, const Shape& shape,
                const thin::Params& params) {
  Array out(shape);
  for_each_index(shape, [&](const Shape& at) {
    double sum = bias(at[1]);
    for (std::int64_t ky = 0; ky < weight.size(2); ++ky) {
      for (std::int64_t kx = 0; kx < weight.size(3); ++kx) {
        const std::int64_t y = at[2] * params.stride.y - params.padding.y + ky;
        const std::int64_t x = at[3] * params.stride.x - params.padding.x + kx;
        if (y < 0 || y >= input.size(2) || x < 0 || x >= input.size(3)) continue;
        for (std::int64_t c = 0; c < weight.size(1); ++c) {
          sum += input(at[0], params.groups > 1 ? at[1] : c, y, x) * weight(at[1], c, ky, kx);
        }
      }
    }
    out(at[0], at[1], at[2], at[3]) =
        params.activation == thin::Activation::kRelu6
            ? std::clamp(sum, 0., 6.)
            : activated(static_cast<Activation>(params.activation), sum).first;
  });
  return out;
}

// `turn` goes through the activations, the layouts, and having a bias or not.
void check(const Convolution& c, DType dtype, int turn) {
  SCOPED_TRACE(testing::PrintToString(c.input) + " turn " + std::to_string(turn));
  const thin::Params params{c.stride, c.padding, c.is_depthwise ? c.outputs : 1,
                            static_cast<thin::Activation>(turn % 5), kSlope};
  const Shape shape{c.input[0], c.outputs,
                    (c.input[2] + 2 * c.padding.y - c.window.y) / c.stride.y + 1,
                    (c.input[3] + 2 * c.padding.x - c.window.x) / c.stride.x + 1};
  const bool has_bias = turn % 7 != 0;
  Array input = Array::random(c.input, dtype, 1);
  input.values()[input.values().size() / 3] = std::numeric_limits<double>::quiet_NaN();
  const Array weight =
      Array::random({c.outputs, c.input[1] / params.groups, c.window.y, c.window.x}, dtype, 2);
  const Array bias = has_bias ? Array::random({c.outputs}, dtype, 3) : Array({c.outputs});

  const DeviceArray data[] = {
      {input, dtype, turn % 4 == 3 ? Layout::kGapped : Layout::kChannelsLast},
      {weight, dtype},
      {bias, turn % 2 == 0 ? dtype : DType::kFloat32, Layout::kGapped}};
  const DeviceArray out(shape, dtype, Layout::kChannelsLast);
  TestContext context;
  thin::run(context, data[0].view<4>(), data[1].view<4>(),
            has_bias ? data[2].view<1>() : dispatch::View<1>{}, out.view<4>(), params);
  EXPECT_STREQ(context.served_by, expected_kernel());
  EXPECT_TRUE(is_close(out.read(), convolved(input, weight, bias, shape, params), dtype));
}

void check_each(std::initializer_list<Convolution> convolutions) {
  int turn = 0;
  for (const Convolution& convolution : convolutions) {
    for (const DType dtype : {DType::kFloat16, DType::kBFloat16, DType::kFloat32}) {
      check(convolution, dtype, turn++);
    }
  }
}

TEST(ThinConvolution, FewOutputs) {
  check_each({{{2, 256, 9, 17}, 2, 3, 1, 1},
              {{1, 328, 7, 15}, 1, 3, 1, 1},
              {{1, 40, 13, 31}, 7, 5, 1, 2},
              {{3, 16, 9, 18}, 8, 1, 1, 0},
              {{1, 64, 8, 21}, 6, {1, 7}, 1, {2, 0}},
              {{2, 37, 9, 11}, 3, 3, 1, 1},
              {{1, 32, 11, 14}, 5, 3, {2, 3}, 1}});
}

TEST(ThinConvolution, FewInputs) {
  check_each({{{1, 2, 11, 37}, 128, 7, 1, 3},
              {{2, 3, 19, 69}, 64, 7, 2, 3},
              {{1, 1, 9, 33}, 72, 7, 1, 3},
              {{1, 6, 18, 21}, 40, 7, 2, 3},
              {{3, 3, 9, 70}, 32, 3, 2, 1},
              {{1, 8, 17, 40}, 16, 4, 4, 0},
              {{1, 5, 6, 35}, 24, {1, 5}, {2, 1}, {0, 4}},
              {{2, 4, 7, 9}, 19, 3, 1, 1},
              {{2, 1, 5, 6}, 1, 1, 1, 0}});
}

TEST(ThinConvolution, Depthwise) {
  check_each({{{1, 72, 11, 19}, 72, 7, 1, 3, true},
              {{2, 32, 9, 33}, 32, 3, 1, 1, true},
              {{1, 40, 19, 35}, 40, 3, 2, 1, true},
              {{2, 8, 10, 17}, 8, 5, 1, 2, true},
              {{1, 24, 21, 38}, 24, 5, 2, 0, true},
              {{1, 16, 18, 34}, 16, 7, 2, 3, true},
              {{1, 13, 6, 7}, 13, 3, 1, 1, true},
              {{1, 16, 6, 9}, 16, {2, 4}, {1, 3}, {3, 1}, true}});
}

// Enough for CUDA's taller tiles, and for several tiles in a block.
TEST(ThinConvolution, ManyTiles) {
  check({{270, 16, 17, 5}, 2, 3, 1, 1}, DType::kFloat16, 1);
  check({{300, 3, 9, 5}, 8, 3, 1, 1}, DType::kFloat16, 1);
  check({{140, 8, 29, 5}, 8, 3, 1, 1, true}, DType::kFloat16, 1);
}

}  // namespace
}  // namespace percept::test
