#pragma once

#include <c10/util/Exception.h>

#include "dispatch/capability.h"

namespace percept::aten {

// Says so if the environment asked for a CPU capability that it did not get. The Python package
// takes the warning first, on import.
inline void warn_about_capability_once() {
  if (const auto warning = dispatch::take_capability_warning()) TORCH_WARN(*warning);
}

}  // namespace percept::aten
