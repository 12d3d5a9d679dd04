#include <gtest/gtest.h>

#include "tests/kernels/cost_volume/lookup_gradients.h"
#include "tests/kernels/cost_volume/lookup_problem.h"

namespace percept::test {
namespace {

class LookupBackward : public testing::TestWithParam<LookupCase> {};

TEST_P(LookupBackward, MatchesTheReference) {
  for (const DType dtype : kAllTypes) {
    SCOPED_TRACE(static_cast<int>(dtype));
    check_lookup_gradients(LookupProblem(GetParam(), dtype));
  }
}

INSTANTIATE_TEST_SUITE_P(Cases, LookupBackward, testing::ValuesIn(kLookupCases),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Sweeps, LookupBackward, testing::ValuesIn(kSweepCases),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace percept::test
