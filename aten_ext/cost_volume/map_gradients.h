// The results of a backward operator for two feature maps of one shape.
#pragma once

#include <percept/ops/cost_volume.h>

#include <vector>

#include "aten_ext/bridge.h"

namespace percept::aten {

// Allocates those that are wanted, and has fill(context, views) compute them.
template <class Fill>
std::vector<at::Tensor> map_gradients(const at::Tensor& map, std::array<bool, 2> wanted,
                                      const Fill& fill) {
  std::vector<at::Tensor> grads;
  for (const bool is_wanted : wanted) {
    if (is_wanted) grads.push_back(empty_result(map.sym_sizes(), map.options()));
  }
  compute_on(map, [&](Context& context) {
    fill(context, ops::MapGradients{view_of<4>(wanted[0] ? grads.front() : at::Tensor()),
                                    view_of<4>(wanted[1] ? grads.back() : at::Tensor())});
  });
  return grads;
}

}  // namespace percept::aten
