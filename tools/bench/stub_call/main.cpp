// The cost of reaching one kernel directly, through our stub and through ATen's.
#include <ATen/native/DispatchStub.h>
#include <percept/kit.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "kernel.h"

using percept::dispatch::Context;

PERCEPT_DEFINE_STUB(count_stub);

namespace at::native {
using Kernel = void (*)(const CountArgs&, Context&);
DECLARE_DISPATCH(Kernel, aten_count_stub)
DEFINE_DISPATCH(aten_count_stub);
REGISTER_ALL_CPU_DISPATCH(aten_count_stub, &PERCEPT_ENTRY(count_stub, default))
}  // namespace at::native

namespace {

template <class Call>
void report(const char* name, const Call& call) {
  constexpr std::int64_t kCalls = 10'000'000;
  double best = 1e9;
  std::int64_t last = 0;
  for (int round = 0; round < 9; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (std::int64_t i = 1; i <= kCalls; ++i) call(CountArgs{&last, i});
    const std::chrono::duration<double, std::nano> taken = std::chrono::steady_clock::now() - start;
    best = std::min(best, taken.count() / kCalls);
  }
  std::printf("%-28s %5.2f ns%s\n", name, best, last == kCalls ? "" : " (did not run)");
}

}  // namespace

int main() {
  percept::kit::with_context(at::kCPU, [](Context& context) {
    report("direct call", [&](CountArgs args) {
      PERCEPT_ENTRY(count_stub, default)(args, context);
    });
    report("our stub", [&](CountArgs args) { count_stub(context, args); });
    report("ATen's stub",
           [&](CountArgs args) { at::native::aten_count_stub(at::kCPU, args, context); });
  });
  report("our stub, with a new context", [](CountArgs args) {
    percept::kit::with_context(at::kCPU, [&](Context& context) { count_stub(context, args); });
  });
}
