#include "ops/layers/pointwise.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

#include "tests/support/array.h"
#include "tests/support/backend.h"

namespace percept::test {
namespace {

using ops::pointwise::Code;
using ops::pointwise::Source;

constexpr DType kTypes[] = {DType::kFloat32, DType::kFloat16, DType::kBFloat16};
constexpr Layout kLayouts[] = {Layout::kContiguous, Layout::kChannelsLast, Layout::kGapped};

struct Step {
  Code code;
  Source source = Source::kNone;
  int index = 0;
};

void run(const std::vector<ops::AnyView>& outs, const std::vector<ops::AnyView>& inputs,
         const std::vector<Step>& steps, const std::vector<double>& constants = {}) {
  std::vector<std::int64_t> flat;
  for (const Step& step : steps) {
    flat.push_back(static_cast<int>(step.code));
    flat.push_back(ops::pointwise::operand(step.source, step.index));
  }
  TestContext context;
  ops::pointwise::run(context, outs, inputs, flat, constants);
  EXPECT_STREQ(context.served_by, expected_kernel());
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

double cubic_gelu(double x) {
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

TEST(Pointwise, EachStepMatchesItsFormula) {
  const std::pair<Code, double (*)(double, double)> formulas[] = {
      {Code::kLoad, [](double, double y) { return y; }},
      {Code::kAdd, [](double x, double y) { return x + y; }},
      {Code::kSubtract, [](double x, double y) { return x - y; }},
      {Code::kSubtractFrom, [](double x, double y) { return y - x; }},
      {Code::kMultiply, [](double x, double y) { return x * y; }},
      {Code::kDivide, [](double x, double y) { return x / y; }},
      {Code::kDivideInto, [](double x, double y) { return y / x; }},
      {Code::kMinimum, [](double x, double y) { return std::isnan(y) ? y : std::min(x, y); }},
      {Code::kMaximum, [](double x, double y) { return std::isnan(y) ? y : std::max(x, y); }},
      {Code::kLeakyRelu, [](double x, double y) { return x > 0 ? x : x * y; }},
      {Code::kNegate, [](double x, double) { return -x; }},
      {Code::kAbs, [](double x, double) { return std::abs(x); }},
      {Code::kRelu, [](double x, double) { return std::max(x, 0.0); }},
      {Code::kSigmoid, [](double x, double) { return logistic(x); }},
      {Code::kTanh, [](double x, double) { return std::tanh(x); }},
      {Code::kSilu, [](double x, double) { return x * logistic(x); }},
      {Code::kGelu, [](double x, double) { return x / 2 * std::erfc(-x / std::numbers::sqrt2); }},
      {Code::kGeluTanh, [](double x, double) { return cubic_gelu(x); }},
      {Code::kExp, [](double x, double) { return std::exp(x); }},
      {Code::kLog, [](double x, double) { return std::log(x); }},
      {Code::kSqrt, [](double x, double) { return std::sqrt(x); }}};
  const Shape shape{1031};
  Array x = Array::random(shape, DType::kFloat32, 1), y = Array::random(shape, DType::kFloat32, 2);
  x(5) = y(9) = NAN;
  const DeviceArray inputs[] = {{x, DType::kFloat32}, {y, DType::kFloat32}};
  for (const auto& [code, formula] : formulas) {
    Array expected(shape);
    for (int i = 0; i < shape[0]; ++i) expected(i) = formula(x(i), y(i));
    const DeviceArray out(shape, DType::kFloat32);
    const Step step = code < Code::kNegate ? Step{code, Source::kInput, 1} : Step{code};
    run({out.view<1>()}, {inputs[0].view<1>(), inputs[1].view<1>()},
        {{Code::kLoad, Source::kInput, 0}, step, {Code::kStore}});
    EXPECT_TRUE(is_close(out.read(), expected, DType::kFloat32)) << static_cast<int>(code);
  }
}

// A gate, which is applied in place, beside a copy.
void check_gate(const Shape& shape, DType dtype, DType out_dtype, Layout layout,
                Layout out_layout) {
  const Array x = Array::random(shape, dtype, 1), state = Array::random(shape, out_dtype, 2);
  const Array bias = Array::random({shape[1], 1, 1}, dtype, 3);
  Array expected(shape);
  for_each_index(shape, [&](const Shape& at) {
    const auto n = at[0], c = at[1], i = at[2], j = at[3];
    const double gate = logistic(x(n, c, i, j) + bias(c, 0, 0));
    expected(n, c, i, j) = (1 - gate) * state(n, c, i, j) + gate;
  });
  const DeviceArray source(x, dtype, layout), offsets(bias, dtype);
  const DeviceArray out(state, out_dtype, out_layout), copy(shape, dtype, out_layout);
  run({out.view<4>(), copy.view<4>()}, {source.view<4>(), offsets.view<3>(), out.view<4>()},
      {{Code::kLoad, Source::kInput, 0},
       {Code::kAdd, Source::kInput, 1},
       {Code::kSigmoid},
       {Code::kSave, Source::kSaved, 1},
       {Code::kSubtractFrom, Source::kConstant, 0},
       {Code::kMultiply, Source::kInput, 2},
       {Code::kAdd, Source::kSaved, 1},
       {Code::kStore},
       {Code::kLoad, Source::kInput, 0},
       {Code::kStore}},
      {1});
  EXPECT_TRUE(is_close(out.read(), expected, out_dtype));
  EXPECT_EQ(copy.read().values(), x.values());
}

TEST(Pointwise, TakesEveryPairOfLayouts) {
  const Shape shapes[] = {
      {1, 1, 1, 1}, {2, 3, 16, 45}, {1, 8, 7, 9}, {2, 48, 5, 16}, {1, 70, 3, 7}};
  int turn = 0;
  for (const Shape& shape : shapes) {
    for (const Layout layout : kLayouts) {
      for (const Layout out_layout : kLayouts) {
        SCOPED_TRACE(++turn);
        for (const DType dtype : kTypes)
          check_gate(shape, dtype, kTypes[turn / 2 % 3], layout, out_layout);
      }
    }
  }
}

TEST(Pointwise, LeavesTheChannelsBesideASlice) {
  for (const DType dtype : kTypes) {
    const Shape shape{1, 32, 3, 11};
    Array expected = Array::random(shape, dtype, 1);
    const DeviceArray wide(expected, dtype, Layout::kChannelsLast);
    dispatch::View<4> slice = wide.view<4>();
    slice.size[1] = 30;
    run({slice}, {slice}, {{Code::kLoad, Source::kInput, 0}, {Code::kNegate}, {Code::kStore}});
    for_each_index({30, 3, 11}, [&](const Shape& at) { expected(0, at[0], at[1], at[2]) *= -1; });
    EXPECT_EQ(wide.read().values(), expected.values());
  }
}

}  // namespace
}  // namespace percept::test
