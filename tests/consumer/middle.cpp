#include "middle.h"

#include <percept/percept.h>

at::Tensor by_function(const at::Tensor& f1, const at::Tensor& f2, const at::Tensor& offset) {
  return percept::sample_cost_volume(f1, f2, offset, {0, 1});
}
