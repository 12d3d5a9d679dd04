// The second derivative of splat.
#pragma once

#include "aten_ext/autograd.h"

namespace percept::aten {

Values differentiate_splat_gradients(const Request& request);

}  // namespace percept::aten
