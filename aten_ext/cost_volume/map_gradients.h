// The results of a backward operator for two feature maps of one shape.
#pragma once

#include <percept/ops/cost_volume.h>

#include <vector>

#include "aten_ext/bridge.h"
#include "aten_ext/cost_volume/empty_volume.h"

namespace percept::aten {

// Allocates those that are wanted, each in its map's layout, and has fill(context, views) compute
// them.
template <class Fill>
std::vector<at::Tensor> map_gradients(const at::Tensor& first, const at::Tensor& second,
                                      std::array<bool, 2> wanted, const Fill& fill) {
  std::vector<at::Tensor> grads;
  const auto add = [&](const at::Tensor& map) {
    grads.push_back(empty_volume("", map.sym_sizes(), map, map.suggest_memory_format()));
  };
  if (wanted[0]) add(first);
  if (wanted[1]) add(second);
  compute_on(first, [&](Context& context) {
    fill(context, ops::MapGradients{view_of<4>(wanted[0] ? grads.front() : at::Tensor()),
                                    view_of<4>(wanted[1] ? grads.back() : at::Tensor())});
  });
  return grads;
}

}  // namespace percept::aten
