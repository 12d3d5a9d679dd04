// Second derivatives of an operator that is bilinear in an input and its `weights`, which first go
// through a softmax if its argument `softmax` says so.
#pragma once

#include "aten_ext/autograd.h"

namespace percept::aten {

// The softmax is along `dim` of the weights in the shape `grouped`.
Values differentiate_through_softmax(const Request& request, const char* input,
                                     c10::SymIntArrayRef grouped, int dim);

}  // namespace percept::aten
