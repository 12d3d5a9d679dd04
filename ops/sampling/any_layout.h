// For a gradient that is written in the layout that its caller chose.
#pragma once

#include "ops/layout.h"

namespace percept::ops {

inline void check_gradient_in_any_layout(const Checks<>& check, Named<Views> grad,
                                         const AnyView& model) {
  check_result_type(check, grad, Views::sizes(model), model.dtype);
  check.that(has_nested_strides(grad.tensor), grad.name,
             " must not repeat an element or interleave its dimensions");
}

}  // namespace percept::ops
