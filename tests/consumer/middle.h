// A user's static library, which stands between their program and percept::static.
#pragma once

#include <ATen/core/Tensor.h>

at::Tensor by_function(const at::Tensor& f1, const at::Tensor& f2, const at::Tensor& offset);
