// The private operator that makes a pyramid's next level.
#pragma once

#include <ATen/core/Tensor.h>

namespace percept::aten {

// The means of `rows` x 2 pixels, channels-last; an odd last row or column is left out.
at::Tensor pool_level(const at::Tensor& map, std::int64_t rows);

}  // namespace percept::aten
