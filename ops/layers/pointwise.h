// Independent chains of elementwise steps, one for each of `outs`.
#pragma once

#include "kernels_common/layers/pointwise.h"
#include "ops/layers/arguments.h"

namespace percept::ops::pointwise {

using dispatch::pointwise::Code;
using dispatch::pointwise::Source;

inline constexpr const char* kName = "_pointwise";

// What a tensor needs before it has a view.
template <class F>
void check_tensor(const Checks<F>& check, Named<F> argument) {
  layers::check_type(check, argument);
  check.that(argument.sizes().size() <= dispatch::pointwise::kRank, argument.name,
             " must have at most 6 dimensions, got ", argument.sizes().size());
}

constexpr std::int64_t operand(Source source, std::int64_t index) {
  return index * static_cast<int>(Source::kCount) + static_cast<int>(source);
}

// `steps` has pairs of a Code and an operand(). Each chain begins with a load and ends with a
// store. Its inputs broadcast to its out, and one of them may be that very view.
PERCEPT_EXPORT void run(Context& context, Span<const AnyView> outs, Span<const AnyView> inputs,
                        Span<const std::int64_t> steps, Span<const double> constants);

}  // namespace percept::ops::pointwise
