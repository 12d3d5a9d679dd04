// Index arithmetic for host and device code alike.
#pragma once

#include "macros.h"

namespace percept::dispatch {

template <class T, class U>
PERCEPT_HOST_DEVICE constexpr T ceil_div(T value, U divisor) {
  return static_cast<T>((value + divisor - 1) / divisor);
}

template <class T, class U>
PERCEPT_HOST_DEVICE constexpr T round_up(T value, U multiple) {
  return static_cast<T>(ceil_div(value, multiple) * multiple);
}

}  // namespace percept::dispatch
