#include "dispatch/stubs/cost_volume/shifted_products.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <string>

#include "tests/support/array.h"
#include "tests/support/backend.h"

namespace percept::test {
namespace {

struct ShiftCase {
  const char* name;
  int channels, height, width;
  dispatch::Shifts shifts;  // each axis is first, step, count

  friend void PrintTo(const ShiftCase& c, std::ostream* out) { *out << c.name; }
};

const ShiftCase kCases[] = {
    {"Pwc", 32, 10, 36, {{-4, 1, 9}, {-4, 1, 9}}},
    {"OddSizes", 19, 7, 21, {{-3, 1, 7}, {-3, 1, 7}}},
    {"FlowNet", 16, 9, 24, {{-8, 2, 9}, {-20, 2, 21}}},
    {"DispNet", 17, 2, 140, {{0, 1, 1}, {-40, 1, 81}}},
    {"ManyShiftGroups", 16, 3, 70, {{0, 1, 2}, {-101, 3, 70}}},
    {"OneColumn", 16, 20, 8, {{-15, 1, 30}, {0, 1, 1}}},
    {"Deep", 280, 3, 12, {{-1, 1, 3}, {-1, 1, 3}}},
    {"DeepAndWide", 280, 3, 172, {{0, 1, 1}, {-1, 1, 3}}},
    {"Groupwise", 8, 3, 60, {{0, 1, 1}, {-47, 1, 48}}},
    {"GroupwiseInPieces", 8, 2, 532, {{0, 1, 1}, {-47, 1, 48}}},
    {"FewChannels", 3, 6, 11, {{-2, 2, 3}, {-5, 3, 6}}},
    {"FarApart", 16, 5, 30, {{-40, 40, 3}, {-13, 13, 3}}},
    {"OnePixel", 16, 1, 1, {{-1, 1, 3}, {-1, 1, 3}}},
};

void check(const ShiftCase& c, DType dtype) {
  constexpr double kScale = 0.375;
  const Shape map{2, c.channels, c.height, c.width};
  const Shape volume{2, c.shifts.y.count, c.shifts.x.count, c.height, c.width};
  const Array f1 = Array::random(map, dtype, 1), f2 = Array::random(map, dtype, 2);
  Array grad = Array::random(volume, dtype, 3);
  Array out(volume), grad_f1(map), grad_f2(map);
  for_each_index(volume, [&](const Shape& at) {
    const auto b = at[0], i = at[1], j = at[2], y = at[3], x = at[4];
    const auto y2 = y + c.shifts.y.first + i * c.shifts.y.step;
    const auto x2 = x + c.shifts.x.first + j * c.shifts.x.step;
    if (y2 < 0 || y2 >= c.height || x2 < 0 || x2 >= c.width) {
      grad(b, i, j, y, x) = NAN;  // the result is a constant there
      return;
    }
    for (int k = 0; k < c.channels; ++k) {
      out(b, i, j, y, x) += kScale * f1(b, k, y, x) * f2(b, k, y2, x2);
      grad_f1(b, k, y, x) += kScale * grad(b, i, j, y, x) * f2(b, k, y2, x2);
      grad_f2(b, k, y2, x2) += kScale * grad(b, i, j, y, x) * f1(b, k, y, x);
    }
  });

  const DeviceArray a(f1, dtype), b(f2, dtype), incoming(grad, dtype);
  const DeviceArray result(volume, dtype), of_a(map, dtype), of_b(map, dtype);
  TestContext forward, backward;
  dispatch::shifted_products_stub(forward,
                                  {a.view<4>(), b.view<4>(), c.shifts, kScale, result.view<5>()});
  dispatch::shifted_products_backward_stub(
      backward, {a.view<4>(), b.view<4>(), c.shifts, kScale, incoming.view<5>(), of_a.view<4>(),
                 of_b.view<4>()});
  EXPECT_STREQ(forward.served_by, expected_kernel());
  EXPECT_STREQ(backward.served_by, expected_kernel());
  EXPECT_TRUE(is_close(result.read(), out, dtype));
  EXPECT_TRUE(is_close(of_a.read(), grad_f1, dtype));
  EXPECT_TRUE(is_close(of_b.read(), grad_f2, dtype));
}

class ShiftedProducts : public testing::TestWithParam<ShiftCase> {};

TEST_P(ShiftedProducts, MatchTheReference) {
  for (const DType dtype : kAllTypes) {
    SCOPED_TRACE(static_cast<int>(dtype));
    check(GetParam(), dtype);
  }
}

INSTANTIATE_TEST_SUITE_P(Cases, ShiftedProducts, testing::ValuesIn(kCases),
                         testing::PrintToStringParamName());

// The kernels choose their tiles from the shifts, and most of those choices have no case above.
TEST(RandomShifts, MatchTheReference) {
  std::mt19937 generator(0);
  const auto draw = [&](int low, int high) {
    return low + static_cast<int>(generator() % (high - low + 1));
  };
  const auto axis = [&](int most_shifts) {
    const int step = draw(1, draw(1, 9)), count = draw(1, draw(1, most_shifts));
    return dispatch::ShiftAxis{-draw(0, step * count), step, count};
  };
  for (int round = 0; round < 60; ++round) {
    SCOPED_TRACE(round);
    check({"", draw(12, 24), draw(1, 9), draw(1, 20) * draw(1, 4), {axis(12), axis(50)}},
          round % 2 == 0 ? DType::kFloat32 : DType::kFloat16);
  }
  for (int round = 0; round < 24; ++round) {
    SCOPED_TRACE(testing::Message() << "along the row " << round);
    const dispatch::ShiftAxis along{draw(-100, 20), 1, draw(1, 100)};
    check({"", draw(1, 36), 1, 4 * draw(1, 90), {{0, 1, 1}, along}}, kAllTypes[round % 4]);
  }
}

// A tier that multiplies and then adds is as accurate for the tests above, at half the speed.
TEST(MultiplyAdd, IsFusedWhereTheTierHasIt) {
  const std::string tier = expected_kernel();
  if (tier != "avx2" && tier != "avx512") GTEST_SKIP();
  // (1 + e)^2 - (1 + 2e) is e^2, which a rounded product has lost.
  for (const auto& [dtype, e] : {std::pair(DType::kFloat32, 0x1p-13), {DType::kFloat64, 0x1p-28}}) {
    Array f1({1, 2, 1, 1}), f2({1, 2, 1, 1});
    f1.values() = {-1, 1 + e};
    f2.values() = {1 + 2 * e, 1 + e};
    const DeviceArray a(f1, dtype), b(f2, dtype), result(Shape(5, 1), dtype);
    TestContext context;
    dispatch::shifted_products_stub(
        context, {a.view<4>(), b.view<4>(), {{0, 1, 1}, {0, 1, 1}}, 1, result.view<5>()});
    EXPECT_EQ(result.read().values()[0], e * e);
  }
}

}  // namespace
}  // namespace percept::test
