// What the kernels for AVX-512 BF16 and AMX could get wrong beyond the usual cases.
#include <gtest/gtest.h>

#include <cstring>
#include <random>
#include <string>

#include "dispatch/bfloat16.h"
#include "tests/kernels/cost_volume/lookup_problem.h"
#include "tests/kernels/cost_volume/shifted_products_cases.h"
#include "tests/support/backend.h"

namespace percept::test {
namespace {

using dispatch::BFloat16Unit;
constexpr DType kType = DType::kBFloat16;

BFloat16Unit expected_unit() {
#ifdef PERCEPT_EMULATES_BFLOAT16
  return dispatch::allowed_bfloat16_unit();
#else
  return expected_kernel() == std::string("avx512") ? dispatch::bfloat16_unit()
                                                    : BFloat16Unit::kNone;
#endif
}

// Of the problem's features as they are now.
Array look_up(LookupProblem problem, int threads = 2) {
  const DeviceArray f1(problem.f1, kType, problem.c.layout), out(problem.out_shape(), kType);
  const DeviceArray f2(problem.levels[0], kType, problem.c.layout);
  problem.inputs.f1 = f1.view<4>(), problem.inputs.levels[0] = f2.view<4>();
  TestContext context(threads);
  problem.run(context, out.view<7>());
  return out.read();
}

// With patch 9.
Array correlate(const Array& f1, const Array& f2, DType dtype, int threads = 2) {
  const DeviceArray a(f1, dtype), b(f2, dtype);
  const DeviceArray out({f1.size(0), 9, 9, f1.size(2), f1.size(3)}, dtype);
  TestContext context(threads);
  dispatch::shifted_products_stub(
      context, {a.view<4>(), b.view<4>(), {{-4, 1, 9}, {-4, 1, 9}}, 1, out.view<5>()});
  return out.read();
}

bool has_same_bits(const Array& a, const Array& b) {
  return std::memcmp(a.values().data(), b.values().data(), 8 * a.values().size()) == 0;
}

// Only these instructions take a subnormal number for 0, which shows who has multiplied.
TEST(BFloat16, IsMultipliedByTheUnitThatWasFound) {
  LookupProblem problem({.name = "", .channels = 32, .deviation = 0}, kType);
  std::ranges::fill(problem.f1.values(), 0x1p-130);
  std::ranges::fill(problem.levels[0].values(), 0x1p100);
  Array large = problem.f1;
  std::ranges::fill(large.values(), 0x1p100);
  const bool flushes = expected_unit() != BFloat16Unit::kNone;
  EXPECT_EQ(look_up(problem)(0, 0, 0, 4, 4, 5, 5), flushes ? 0 : 0x1p-25 * LookupProblem::kScale);
  EXPECT_EQ(correlate(problem.f1, large, kType)(0, 4, 4, 5, 5), flushes ? 0 : 0x1p-25);
}

TEST(BFloat16, ANanReachesOnlyTheResultsThatReadIt) {
  for (const Layout layout : {Layout::kContiguous, Layout::kChannelsLast}) {
    for (const int channels : {32, 37}) {
      LookupProblem problem({.name = "", .channels = channels, .height = 17, .layout = layout},
                            kType);
      problem.f1(0, channels - 1, 8, 9) = NAN;
      problem.levels[0](1, 0, 3, 0) = problem.levels[0](1, channels - 1, 12, 21) = NAN;
      EXPECT_TRUE(is_close(look_up(problem), problem.reference(), kType));
    }
  }
  Array f1 = Array::random({1, 37, 6, 41}, kType, 1), f2 = Array::random(f1.shape(), kType, 2);
  f1(0, 36, 0, 0) = f1(0, 3, 5, 40) = f2(0, 36, 2, 40) = f2(0, 0, 3, 16) = NAN;
  EXPECT_TRUE(is_close(correlate(f1, f2, kType), correlate(f1, f2, DType::kFloat64), kType));
}

TEST(BFloat16, RepeatsAtAnyThreadCount) {
  const LookupProblem problem(
      {.name = "", .channels = 70, .height = 7, .width = 90, .radius_y = 2, .deviation = 2}, kType);
  EXPECT_TRUE(has_same_bits(look_up(problem, 1), look_up(problem, 7)));
  EXPECT_TRUE(has_same_bits(correlate(problem.f1, problem.f1, kType, 1),
                            correlate(problem.f1, problem.f1, kType, 7)));
}

TEST(BFloat16, RandomCasesMatchTheReference) {
  std::mt19937 generator(0);
  const auto draw = [&](int low, int high) {
    return low + static_cast<int>(generator() % (high - low + 1));
  };
  const auto axis = [&](int most_shifts) {
    const int step = draw(1, draw(1, 5)), count = draw(1, draw(1, most_shifts));
    return dispatch::ShiftAxis{draw(-step * count - 30, 20) / draw(1, 8), step, count};
  };
  for (int round = 0; round < 24; ++round) {
    SCOPED_TRACE(round);
    check_shifted_products({"", draw(16, 70), draw(1, 6), draw(1, 150), {axis(4), axis(40)}},
                           kType);
    const LookupProblem problem({.name = "",
                                 .channels = round % 2 == 0 ? 32 * draw(1, 2) : draw(1, 70),
                                 .height = draw(1, 5),
                                 .width = draw(1, 70),
                                 .radius_y = draw(0, 2),
                                 .radius_x = draw(0, 5),
                                 .bilinear = round % 5 != 0,
                                 .deviation = 0.2 * draw(0, 15),
                                 .layout = static_cast<Layout>(round % 3),
                                 .border = round % 5 == 1},
                                kType);
    EXPECT_TRUE(is_close(look_up(problem), problem.reference(), kType));
  }
}

}  // namespace
}  // namespace percept::test
