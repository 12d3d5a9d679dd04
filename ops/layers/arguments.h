// What the layers ask of their tensors. They serve tp.freeze, and are not part of the public API.
#pragma once

#include "ops/checks.h"
#include "ops/layout.h"

namespace percept::ops::layers {

// It is of a type that is computed in float32.
template <class F>
void check_type(const Checks<F>& check, Named<F> argument) {
  check.exists(argument, "a tensor");
  const std::optional<DType> dtype = F::dtype(argument.tensor);
  check.that(dtype && *dtype <= DType::kFloat32, argument.name,
             " must be float16, bfloat16 or float32, got ", F::type_name(argument.tensor));
}

inline void check_writable(const Checks<>& check, Named<Views> result) {
  check.that(has_nested_strides(result.tensor), result.name,
             " must not repeat an element or interleave its dimensions");
}

}  // namespace percept::ops::layers
