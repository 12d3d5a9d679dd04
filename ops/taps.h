// The settings of a window of taps, from the names that bindings know them by.
#pragma once

#include <percept/ops/taps.h>

#include <string_view>

#include "ops/checks.h"

namespace percept::ops {

inline Padding padding_named(const char* op, std::string_view name) {
  Checks(op).that(name == "zeros" || name == "border", "padding must be 'zeros' or 'border', got '",
                  name, "'");
  return name == "zeros" ? Padding::kZeros : Padding::kBorder;
}

inline Order order_named(const char* op, std::string_view name) {
  Checks(op).that(name == "yx" || name == "xy", "order must be 'yx' or 'xy', got '", name, "'");
  return name == "yx" ? Order::kYX : Order::kXY;
}

// What a position is divided by in each of `count` levels: `strides`, or if that is empty 2^level.
inline void check_strides(const char* op, std::span<const double> strides, std::size_t count) {
  const Checks check(op);
  check.that(strides.empty() || strides.size() == count, "strides must have one value for each of ",
             count, " levels, got ", strides.size());
  for (const double stride : strides) {
    check.that(stride >= 0x1p-20 && stride <= 0x1p20,
               "each stride must be from 2^-20 to 2^20, got ", stride);
  }
}

inline double stride_of(std::span<const double> strides, std::size_t level) {
  return strides.empty() ? 1 << level : strides[level];
}

}  // namespace percept::ops
