// Whether a result that the caller supplies shares memory with an input.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

namespace percept::aten {

// For tensors of one shape. The strides of dimensions of size 1 do not count.
bool same_strides(const at::Tensor& a, const at::Tensor& b);

enum class Overlap : std::uint8_t {
  kNone,
  kSame,     // element for element
  kPartial,  // some memory is shared in another way
};

// Whether each stride passes all the narrower ones together, as in every slice of a dense tensor.
// Then no element occurs twice.
bool has_nested_strides(const at::Tensor& tensor);

Overlap overlap_of(const at::Tensor& a, const at::Tensor& b);

}  // namespace percept::aten
