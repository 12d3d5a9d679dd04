#include "kernels_common/norm/group_norm.h"

#include <gtest/gtest.h>

#include "tests/kernels/norm/activation.h"
#include "tests/support/array.h"
#include "tests/support/backend.h"

namespace percept::test {
namespace {

struct Problem {
  Shape shape;
  std::int64_t groups;
  DType dtype;
  Layout layout;
  Activation activation, residual_activation;
  bool has_residual, gives_moments;
};

// Each element's mean of term(n, c, i) over its group.
Array group_means(const Problem& problem, const auto& term) {
  const std::int64_t per_group = problem.shape[1] / problem.groups;
  Array sums({problem.shape[0], problem.groups}), means(problem.shape);
  for_each_index(problem.shape, [&](const Shape& at) {
    sums(at[0], at[1] / per_group) += term(at[0], at[1], at[2]);
  });
  for_each_index(problem.shape, [&](const Shape& at) {
    means(at[0], at[1], at[2]) =
        sums(at[0], at[1] / per_group) / double(per_group * problem.shape[2]);
  });
  return means;
}

void check(const Problem& problem) {
  const Shape &shape = problem.shape, channels{shape[1]};
  const DType dtype = problem.dtype;
  Array x = Array::random(shape, dtype, 1);
  for (double& value : x.values()) value = rounded_to(dtype, value + 5);
  const Array grad = Array::random(shape, dtype, 2);
  const Array residual = problem.has_residual ? Array::random(shape, dtype, 3) : Array(shape);
  const Array weight = Array::random(channels, dtype, 4);
  const Array bias = Array::random(channels, DType::kFloat32, 5);

  const Array mean = group_means(problem, x);
  const Array variance =
      group_means(problem, [&](auto... at) { return std::pow(x(at...) - mean(at...), 2); });
  Array out(shape), normal(shape), of_normal(shape), grad_x(shape), grad_residual(shape);
  Array grad_weight(channels), grad_bias(channels);
  for_each_index(shape, [&](const Shape& at) {
    const auto n = at[0], c = at[1], i = at[2];
    normal(n, c, i) = (x(n, c, i) - mean(n, c, i)) / std::sqrt(variance(n, c, i) + kEps);
    const auto [y, inner] = activated(problem.activation, normal(n, c, i) * weight(c) + bias(c));
    const auto [value, outer] = activated(problem.residual_activation, y + residual(n, c, i));
    const double g = grad(n, c, i) * outer * inner;
    out(n, c, i) = value, grad_residual(n, c, i) = grad(n, c, i) * outer;
    of_normal(n, c, i) = g * weight(c), grad_weight(c) += g * normal(n, c, i), grad_bias(c) += g;
  });
  const Array plain = group_means(problem, of_normal);
  const Array along =
      group_means(problem, [&](auto... at) { return of_normal(at...) * normal(at...); });
  for_each_index(shape, [&](const Shape& at) {
    const auto n = at[0], c = at[1], i = at[2];
    grad_x(n, c, i) = (of_normal(n, c, i) - plain(n, c, i) - normal(n, c, i) * along(n, c, i)) /
                      std::sqrt(variance(n, c, i) + kEps);
  });

  const Layout layout = problem.layout;
  const DeviceArray data[] = {{x, dtype, layout}, {residual, dtype, layout}, {grad, dtype, layout}};
  const DeviceArray values[] = {{weight, dtype, Layout::kGapped}, {bias, DType::kFloat32}};
  const DeviceArray moments(Shape{shape[0], problem.groups, 2}, DType::kFloat64);
  const DeviceArray results[] = {
      {shape, dtype, layout}, {shape, dtype, layout}, {shape, dtype, layout}};
  const DeviceArray sums[] = {{channels, dtype}, {channels, dtype}};
  const dispatch::GroupedMap map{data[0].view<3>(), problem.groups,
                                 moments.view<3>().at<dispatch::Moments>()};
  dispatch::GroupNormInputs inputs{map,
                                   problem.has_residual ? data[1].view<3>() : dispatch::View<3>{},
                                   values[0].view<1>(),
                                   values[1].view<1>(),
                                   kEps,
                                   problem.activation,
                                   problem.residual_activation,
                                   kSlope};
  TestContext context;
  dispatch::group_moments_stub(context, map);
  if (!problem.gives_moments && map.has_small_groups(context.device, true))
    inputs.moments = nullptr;
  dispatch::group_norm_stub(context, {inputs, results[0].view<3>()});
  EXPECT_STREQ(context.served_by, expected_kernel());
  dispatch::group_norm_backward_stub(
      context, {inputs, data[2].view<3>(), results[1].view<3>(), results[2].view<3>(),
                sums[0].view<1>(), sums[1].view<1>()});
  EXPECT_TRUE(is_close(results[0].read(), out, dtype));
  EXPECT_TRUE(is_close(results[1].read(), grad_x, dtype));
  EXPECT_TRUE(is_close(results[2].read(), grad_residual, dtype));
  EXPECT_TRUE(is_close(sums[0].read(), grad_weight, dtype));
  EXPECT_TRUE(is_close(sums[1].read(), grad_bias, dtype));
}

TEST(GroupNorm, MatchesTheReference) {
  const std::pair<Shape, std::int64_t> sizes[] = {
      {{3, 6, 1}, 1},    {{2, 5, 49}, 5},    {{2, 24, 40}, 3},    {{1, 96, 400}, 96},
      {{1, 531, 13}, 9}, {{1, 280, 16}, 70}, {{1, 3, 11'001}, 3}, {{1, 2, 33'000}, 1},
      {{300, 24, 1}, 1}, {{70, 12, 4}, 12},  {{9, 640, 4}, 20},   {{5, 128, 49}, 2},
      {{2, 64, 100}, 1}, {{1, 192, 200}, 8}, {{1, 2, 131'080}, 1}};
  int turn = 0;
  for (const auto& [shape, groups] : sizes) {
    for (const Layout layout : {Layout::kContiguous, Layout::kChannelsLast}) {
      for (const DType dtype : kAllTypes) {
        SCOPED_TRACE(testing::PrintToString(shape) + " turn " + std::to_string(turn));
        check({shape, groups, dtype, layout, static_cast<Activation>(turn % 4),
               static_cast<Activation>(turn / 3 % 4), turn % 3 != 0, turn % 5 == 0});
        ++turn;
      }
      ++turn;  // so that each type meets each activation
    }
  }
}

}  // namespace
}  // namespace percept::test
