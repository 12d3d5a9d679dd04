#pragma once

#include "aten_ext/autograd.h"

namespace percept::aten {

Derivative batch_norm_derivative();
Derivative group_norm_derivative();

}  // namespace percept::aten
