// The shifted products that the kernel tests run, and their float64 reference.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <ostream>

#include "dispatch/stubs/cost_volume/shifted_products.h"
#include "tests/support/array.h"
#include "tests/support/backend.h"

namespace percept::test {

struct ShiftCase {
  const char* name;
  int channels, height, width;
  dispatch::Shifts shifts;  // each axis is first, step, count

  friend void PrintTo(const ShiftCase& c, std::ostream* out) { *out << c.name; }
};

inline const ShiftCase kShiftCases[] = {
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

// Forward and backward.
inline void check_shifted_products(const ShiftCase& c, DType dtype) {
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

}  // namespace percept::test
