#include <gmock/gmock.h>
#include <percept/ops/views.h>

#include <algorithm>
#include <numeric>

#include "tests/support/array.h"
#include "tests/support/buffer.h"

namespace percept::test {
namespace {

using testing::ElementsAre;

TEST(Copy, BetweenAnyFloatingTypesAndLayouts) {
  constexpr Layout kLayouts[] = {Layout::kContiguous, Layout::kChannelsLast, Layout::kGapped};
  std::mt19937 random(1);
  const auto one_of = [&](const auto& choices) { return choices[random() % std::size(choices)]; };
  const Shape shapes[] = {{1, 1, 1, 1},   {2, 3, 1, 5},    {2, 37, 3, 101},
                          {1, 300, 5, 7}, {1, 2, 1, 8200}, {2, 3, 41, 70}};
  for (unsigned draw = 0; draw < 60; ++draw) {
    const Shape shape = one_of(shapes);
    const DType from = one_of(kAllTypes), to = draw % 2 == 0 ? from : one_of(kAllTypes);
    // Rounding twice, by way of float32, is not what is tested.
    Array values =
        Array::random(shape, from == DType::kFloat64 && to != from ? DType::kFloat32 : from, draw);
    const DeviceArray source(values, from, one_of(kLayouts)), target(shape, to, one_of(kLayouts));
    TestContext context;
    ops::copy(context, source.view<4>(), target.view<4>());
    EXPECT_STREQ(context.served_by, expected_kernel());
    for (double& value : values.values()) value = rounded_to(to, value);
    ASSERT_EQ(target.read().values(), values.values()) << "draw " << draw;
  }
}

TEST(Copy, FromAnyOrderOfSixDimensions) {
  const Array values = Array::random({2, 3, 4, 5, 3, 2}, DType::kFloat32, 1);
  const DeviceArray source(values, DType::kFloat32);
  std::mt19937 random(2);
  for (int draw = 0; draw < 20; ++draw) {
    int order[] = {0, 1, 2, 3, 4, 5};
    std::ranges::shuffle(order, random);
    ops::View<6> turned = source.view<6>();
    for (int dim = 0; dim < 6; ++dim) {
      turned.size[dim] = values.size(order[dim]),
      turned.stride[dim] = source.view<6>().stride[order[dim]];
    }
    const Shape shape(turned.size, turned.size + 6);
    const DeviceArray target(shape, DType::kFloat32);
    TestContext context;
    ops::copy(context, turned, target.view<6>());
    std::vector<double> expected;
    for_each_index(shape, [&](const Shape& at) {
      expected.push_back(values.values()[std::inner_product(at.begin(), at.end(), turned.stride,
                                                            std::int64_t{0})]);
    });
    ASSERT_EQ(target.read().values(), expected);
  }
}

template <class To, class From>
std::vector<To> converted(const std::vector<From>& values) {
  const std::int64_t count = std::ssize(values);
  const Buffer source(values);
  const Buffer<To> target(count);
  TestContext context;
  ops::copy(context, ops::contiguous(source.data(), {count}),
            ops::contiguous(target.data(), {count}));
  return target.read();
}

TEST(Copy, IntegersSaturate) {
  const std::vector<std::int64_t> wide{INT64_MIN, -129, 7, 300, INT64_MAX - 1};
  EXPECT_THAT(converted<std::int32_t>(wide), ElementsAre(INT32_MIN, -129, 7, 300, INT32_MAX));
  EXPECT_THAT(converted<std::int8_t>(wide), ElementsAre(-128, -128, 7, 127, 127));
  EXPECT_THAT(converted<std::uint8_t>(wide), ElementsAre(0, 0, 7, 255, 255));
  EXPECT_EQ(converted<std::int64_t>(wide), wide);
  EXPECT_THAT(converted<float>(std::vector<std::int16_t>{-3, 999}), ElementsAre(-3, 999));
  EXPECT_THAT(converted<double>(std::vector<std::uint8_t>{200}), ElementsAre(200));
  EXPECT_THROW(converted<std::int32_t>(std::vector<float>{1}), std::invalid_argument);
}

}  // namespace
}  // namespace percept::test
