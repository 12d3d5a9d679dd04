// torch.vmap over any operator, and the older vmap that is_grads_batched uses.
#pragma once

#include <memory>

#include "aten_ext/boxed.h"

namespace percept::aten {

// An operator is called once for each slice, unless the slices can join its own batch.
struct VmapRule {
  bool batch_first = false;  // in every result, and every tensor argument but those below
  Names shared;
  Names indices;  // into the batch: a call that is given one cannot join
};

// The rule is read at each call.
void register_vmap(torch::Library& library, const std::string& name,
                   const std::shared_ptr<const VmapRule>& rule);

}  // namespace percept::aten
