#include <gtest/gtest.h>

#include <cstring>
#include <numeric>
#include <utility>

#include "tests/kernels/cost_volume/lookup_problem.h"
#include "tests/support/backend.h"

namespace percept::test {
namespace {

Array run(const LookupProblem& problem, int threads = 2) {
  const DeviceArray out(problem.out_shape(), problem.inputs.f1.dtype);
  TestContext context(threads);
  problem.run(context, out.view<7>());
  EXPECT_STREQ(context.served_by, expected_kernel());
  return out.read();
}

class Lookup : public testing::TestWithParam<LookupCase> {};

TEST_P(Lookup, MatchesTheReference) {
  for (const DType dtype : kAllTypes) {
    const LookupProblem problem(GetParam(), dtype);
    EXPECT_TRUE(is_close(run(problem), problem.reference(), dtype))
        << "dtype " << static_cast<int>(dtype);
  }
}

TEST_P(Lookup, RepeatsAtAnyThreadCount) {
  const LookupProblem problem(GetParam(), DType::kFloat32);
  const Array one = run(problem, 1);
  const Array many = run(problem, 5);
  EXPECT_EQ(std::memcmp(one.values().data(), many.values().data(), 8 * one.values().size()), 0);
}

TEST_P(Lookup, WritesEachPixelsTapsTogetherInEitherOrder) {
  if (GetParam().sweep_groups > 0) return;
  for (const bool y_first : {true, false}) {
    const DType dtype = y_first ? DType::kFloat32 : DType::kBFloat16;
    const LookupProblem problem(GetParam(), dtype);
    const Shape shape = problem.out_shape();
    const DeviceArray memory(shape, dtype);
    dispatch::View<7> out = memory.view<7>();
    std::int64_t stride = 1;
    for (const int dim : {y_first ? 4 : 3, y_first ? 3 : 4, 2, 1, 6, 5, 0})
      out.stride[dim] = std::exchange(stride, stride * shape[dim]);
    TestContext context;
    problem.run(context, out);

    const Array written = memory.read();
    Array planar(shape);
    auto next = planar.values().begin();
    for_each_index(shape, [&](const Shape& at) {
      *next++ = written.values()[std::inner_product(at.begin(), at.end(), out.stride, 0L)];
    });
    EXPECT_TRUE(is_close(planar, run(problem), dtype)) << y_first;
  }
}

INSTANTIATE_TEST_SUITE_P(Cases, Lookup, testing::ValuesIn(kLookupCases),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Sweeps, Lookup, testing::ValuesIn(kSweepCases),
                         testing::PrintToStringParamName());

// The product of two half-precision numbers is exact in float32, so a lookup of one tap and one
// channel shows just the conversions: subnormals, ties and overflow.
TEST(LookupConversions, RoundHalfPrecisionToNearestEven) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    const Shape shape{1, 1, 1, 4096};
    Array a = Array::random(shape, dtype, 1), b = Array::random(shape, dtype, 2);
    for (int x = 0; x < shape[3]; ++x) {
      a(0, 0, 0, x) = rounded_to(dtype, std::ldexp(a(0, 0, 0, x), x % 40 - 26));
      b(0, 0, 0, x) = x % 3 == 0 ? 1.5 : 8 * b(0, 0, 0, x);
    }
    const DeviceArray f1(a, dtype), f2(b, dtype),
        offset(Array({1, 1, 2, 1, 4096}), DType::kFloat32);
    LookupProblem problem({.name = "",
                           .channels = 1,
                           .height = 1,
                           .width = 4096,
                           .radius_y = 0,
                           .radius_x = 0,
                           .bilinear = false},
                          dtype);
    problem.inputs.f1 = f1.view<4>(), problem.inputs.levels[0] = f2.view<4>();
    problem.inputs.position = offset.view<5>(), problem.inputs.scale = 1;
    problem.edges = 1;
    const Array out = run(problem);
    for (int x = 0; x < shape[3]; ++x) {
      ASSERT_EQ(out.values()[x], rounded_to(dtype, a.values()[x] * b.values()[x])) << x;
    }
  }
}

}  // namespace
}  // namespace percept::test
