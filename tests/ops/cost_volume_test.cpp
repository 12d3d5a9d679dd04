// Each volume against its definition. A gradient g of a linear map L is held to <g, x> = <grad, L
// x>.
#include <gmock/gmock.h>
#include <percept/ops/cost_volume.h>

#include <cmath>
#include <deque>
#include <numeric>

#include "tests/support/array.h"
#include "tests/support/backend.h"

namespace percept::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr DType kDouble = DType::kFloat64;

double dot(const Array& a, const Array& b) {
  return std::inner_product(a.values().begin(), a.values().end(), b.values().begin(), 0.0);
}

template <std::size_t Rank>
Shape listed(const ops::Shape<Rank>& shape) {
  return {shape.begin(), shape.end()};
}

double read(const Array& map, std::int64_t b, std::int64_t c, std::int64_t y, std::int64_t x) {
  return y >= 0 && y < map.size(2) && x >= 0 && x < map.size(3) ? map(b, c, y, x) : 0;
}

void check_correlation(const ops::correlation::Params& p, DType dtype) {
  const Shape map{2, 3, 9, 20};
  const Array f1 = Array::random(map, dtype, 1), f2 = Array::random(map, dtype, 2);
  const DeviceArray a(f1, dtype, Layout::kChannelsLast), b(f2, dtype, Layout::kGapped);
  const Shape volume = listed(ops::correlation::result_shape(a.view<4>(), b.view<4>(), p));
  const Array grad = Array::random(volume, dtype, 3);
  Array out(volume), grad_f1(map), grad_f2(map);
  for_each_index(volume, [&](const Shape& at) {
    for_each_index({map[1], p.kernel_size.y, p.kernel_size.x}, [&](const Shape& tap) {
      const auto y = at[3] * p.stride.y - p.padding.y + tap[1] * p.dilation.y;
      const auto x = at[4] * p.stride.x - p.padding.x + tap[2] * p.dilation.x;
      const auto y2 = y + p.dilation_patch.y * (at[1] - (p.patch_size.y - 1) / 2);
      const auto x2 = x + p.dilation_patch.x * (at[2] - (p.patch_size.x - 1) / 2);
      const double first = read(f1, at[0], tap[0], y, x), second = read(f2, at[0], tap[0], y2, x2);
      if (first == 0 || second == 0) return;
      const double weight = p.scale * grad(at[0], at[1], at[2], at[3], at[4]);
      out(at[0], at[1], at[2], at[3], at[4]) += p.scale * first * second;
      grad_f1(at[0], tap[0], y, x) += weight * second,
          grad_f2(at[0], tap[0], y2, x2) += weight * first;
    });
  });
  const DeviceArray result(volume, dtype), incoming(grad, dtype, Layout::kGapped), of_a(map, dtype),
      of_b(map, dtype);
  TestContext context;
  ops::correlation::run(context, a.view<4>(), b.view<4>(), result.view<5>(), p);
  ops::correlation::backward(context, incoming.view<5>(), a.view<4>(), b.view<4>(),
                             {of_a.view<4>(), of_b.view<4>()}, p);
  EXPECT_TRUE(is_close(result.read(), out, dtype));
  EXPECT_TRUE(is_close(of_a.read(), grad_f1, dtype));
  EXPECT_TRUE(is_close(of_b.read(), grad_f2, dtype));
}

TEST(Ops, Correlation) {
  for (const DType dtype : kAllTypes) {
    check_correlation({.patch_size = 3}, dtype);
    check_correlation({.patch_size = {1, 2}, .stride = {2, 3}, .padding = {0, 4}}, dtype);
    check_correlation({.patch_size = 3, .stride = {5, 2}}, dtype);
    check_correlation({3, 3, 2, 2, 2}, dtype);
    check_correlation({{2, 3}, 2, {3, 2}, 3, {3, 2}, 2, 0.25}, dtype);
    check_correlation({.kernel_size = {5, 7}, .stride = {1, 2}, .padding = 1}, dtype);
  }
}

class Volumes : public testing::Test {
 protected:
  // Both maps' gradients, for a volume that is linear in each.
  void expect_gradients(double product) {
    EXPECT_NEAR(dot(of_a.read(), f1), product, 1e-9);
    EXPECT_NEAR(dot(of_b.read(), f2), product, 1e-9);
  }

  const Shape map{2, 6, 7, 13};
  const Array f1 = Array::random(map, kDouble, 1), f2 = Array::random(map, kDouble, 2);
  const DeviceArray a{f1, kDouble, Layout::kGapped}, b{f2, kDouble}, of_a{map, kDouble},
      of_b{map, kDouble};
  const ops::View<4> first = a.view<4>(), second = b.view<4>();
  const ops::MapGradients grads{of_a.view<4>(), of_b.view<4>()};
  TestContext context;
};

TEST_F(Volumes, Groupwise) {
  namespace op = ops::groupwise_cost_volume;
  const Shape volume = listed(op::result_shape(first, second, {4, 3}));
  Array expected(volume);
  for_each_index({2, 6, 4, 7, 13}, [&](const Shape& at) {
    expected(at[0], at[1] / 2, at[2], at[3], at[4]) +=
        f1(at[0], at[1], at[3], at[4]) * read(f2, at[0], at[1], at[3], at[4] - at[2]) / 2;
  });
  const Array grad = Array::random(volume, kDouble, 3);
  const DeviceArray out(volume, kDouble), incoming(grad, kDouble, Layout::kGapped);
  op::run(context, first, second, out.view<5>(), {4, 3});
  op::backward(context, incoming.view<5>(), first, second, grads, {4, 3});
  EXPECT_TRUE(is_close(out.read(), expected, kDouble));
  expect_gradients(dot(grad, expected));
}

TEST_F(Volumes, Concatenation) {
  namespace op = ops::concat_cost_volume;
  const Shape volume = listed(op::result_shape(first, second, {3}));
  const Array grad = Array::random(volume, kDouble, 3);
  const DeviceArray out(volume, kDouble), incoming(grad, kDouble);
  op::run(context, first, second, out.view<5>(), {3});
  op::backward(context, incoming.view<5>(), {.first = grads.first, .second = {}});
  op::backward(context, incoming.view<5>(), {.first = {}, .second = grads.second});
  EXPECT_EQ(out.read()(1, 8, 2, 3, 4), f2(1, 2, 3, 2));
  EXPECT_NEAR(dot(of_a.read(), f1) + dot(of_b.read(), f2), dot(grad, out.read()), 1e-9);
}

TEST_F(Volumes, SampleAtZeroIsCorrelation) {
  namespace op = ops::sample_cost_volume;
  const DeviceArray offset(Array({2, 2, 7, 13}), DType::kFloat16);
  const op::Params params{.radius = {1, 2}};
  const Shape volume = listed(op::result_shape(first, second, offset.view<4>(), params));
  const Array grad = Array::random(volume, kDouble, 3);
  const DeviceArray out(volume, kDouble), shifted(volume, kDouble),
      incoming(grad, kDouble, Layout::kGapped);
  op::run(context, first, second, offset.view<4>(), out.view<5>(), params);
  op::backward(context, incoming.view<5>(), first, second, offset.view<4>(),
               {grads.first, {&grads.second, 1}, {}}, params);
  ops::correlation::run(context, first, second, shifted.view<5>(), {.patch_size = {3, 5}});
  EXPECT_TRUE(is_close(out.read(), shifted.read(), kDouble));
  expect_gradients(dot(grad, out.read()));
}

TEST_F(Volumes, Pyramids) {
  namespace op = ops::pyramid;
  for (const op::Params params : {op::Params{1, false}, op::Params{2, true}}) {
    std::deque<DeviceArray> memory;
    std::vector<ops::View<4>> levels, of_levels;
    for (int l = 0; l < 4; ++l) {  // the flow's last is empty
      for (auto* list : {&levels, &of_levels}) {
        list->push_back(memory
                            .emplace_back(listed(op::level_shape(second, l, params)), kDouble,
                                          Layout::kChannelsLast)
                            .view<4>());
      }
    }
    op::build(context, second, levels, params);
    const int rows = params.stereo ? 1 : 4;
    double sum = 0;
    for_each_index({rows, 4}, [&](const Shape& at) { sum += f2(1, 5, at[0], 8 + at[1]); });
    EXPECT_NEAR(memory[4].read()(1, 5, 0, 2), sum / (4 * rows), 1e-12);

    Array places = Array::random({2, 2, 7, 13}, kDouble, 4);
    for (double& place : places.values()) place = 4 + 2 * place;
    const DeviceArray coords(places, kDouble);
    const Shape volume = listed(op::result_shape(first, levels, coords.view<4>(), params));
    ASSERT_EQ(volume, (Shape{2, params.stereo ? 20 : 36, 7, 13}));
    const Array grad = Array::random(volume, kDouble, 3);
    const DeviceArray out(volume, kDouble), incoming(grad, kDouble, Layout::kChannelsLast);
    op::run(context, first, levels, coords.view<4>(), out.view<4>(), params);
    op::backward(context, incoming.view<4>(), first, levels, coords.view<4>(),
                 {grads.first, of_levels, {}}, params);
    op::build_backward(context, of_levels, grads.second, params);
    EXPECT_GT(dot(out.read(), out.read()), 1);
    expect_gradients(dot(grad, out.read()));
  }
}

TEST_F(Volumes, LookupOnEdges) {
  namespace op = ops::lookup_correlation;
  const std::int64_t queries[] = {1, 1, 7}, maps[] = {0, 1, 0};  // the last edge is void
  Array indices({2, 3}), places({3, 1, 2, 7, 13});
  for (int e = 0; e < 3; ++e) indices(0, e) = double(queries[e]), indices(1, e) = double(maps[e]);
  for_each_index({3, 7, 13}, [&](const Shape& at) {
    places(at[0], 0, 0, at[1], at[2]) = double(at[2]);
    places(at[0], 0, 1, at[1], at[2]) = double(at[1]);
  });
  const DeviceArray coords(places, DType::kFloat32), both(indices, DType::kInt32);
  ops::View<1> query_index = both.view<1>();
  query_index.size[0] = 3, query_index.stride[0] = 1;
  ops::View<1> map_index = query_index;
  map_index.data = query_index.at<std::int32_t>(3);
  const op::Inputs inputs{first, {&second, 1}, coords.view<5>(), query_index, map_index};

  for (const std::int64_t radius : {0, 2}) {
    const op::Params params{.radius = {0, radius}, .groups = 2, .scale = 0.5};
    const Shape volume = listed(op::result_shape(inputs, params));
    Array expected(volume);
    for_each_index({2, 6, 2 * radius + 1, 7, 13}, [&](const Shape& at) {
      expected(at[0], at[1] / 3 * (2 * radius + 1) + at[2], at[3], at[4]) +=
          0.5 * f1(queries[at[0]], at[1], at[3], at[4]) *
          read(f2, maps[at[0]], at[1], at[3], at[4] + at[2] - radius);
    });
    const Array grad = Array::random(volume, kDouble, 3);
    const DeviceArray out(volume, kDouble), incoming(grad, kDouble, Layout::kGapped);
    op::run(context, inputs, out.view<4>(), params);
    op::backward(context, incoming.view<4>(), inputs, {grads.first, {&grads.second, 1}}, params);
    EXPECT_TRUE(is_close(out.read(), expected, kDouble));
    expect_gradients(dot(grad, expected));
  }
}

TEST_F(Volumes, WhatIsWrongIsNamed) {
  const DeviceArray room({2, 1, 1, 7, 13}, kDouble);
  const auto expect_refusal = [&](const char* message, const auto& spoil) {
    ops::View<4> input = second;
    ops::View<5> out = room.view<5>();
    spoil(input, out);
    EXPECT_THAT([&] { ops::correlation::run(context, first, input, out, {}); },
                ThrowsMessage<std::invalid_argument>(HasSubstr(message)));
  };
  expect_refusal("correlation: f2 must be [B, C, H, W], got a null pointer",
                 [](auto& f, auto&) { f.data = nullptr; });
  expect_refusal("got a negative size or stride", [](auto& f, auto&) { f = f.reversed(3); });
  expect_refusal("not aligned", [](auto& f, auto&) { f.data = f.template at<char>() + 1; });
  expect_refusal("f2 must be float32, float64, float16 or bfloat16, got int64",
                 [](auto& f, auto&) { f.dtype = DType::kInt64; });
  expect_refusal("out must have shape [2, 1, 1, 7, 13], got [1, 1, 1, 7, 13]",
                 [](auto&, auto& out) { out.size[0] = 1; });
  expect_refusal("out must be float64, got float32",
                 [](auto&, auto& out) { out.dtype = DType::kFloat32; });
  expect_refusal("out must be contiguous", [](auto&, auto& out) { out.stride[0] = 0; });
}

}  // namespace
}  // namespace percept::test
