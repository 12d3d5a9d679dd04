// Whether a result that the caller supplies shares memory with an input.
#pragma once

#include <percept/ops/views.h>

namespace percept::ops {

enum class Overlap : std::uint8_t {
  kNone,
  kSame,     // element for element
  kPartial,  // some memory is shared in another way
};

Overlap overlap_of(const AnyView& a, const AnyView& b);

}  // namespace percept::ops
