// The private operator under sample_cost_volume and pyramid_lookup.
#pragma once

#include <ATen/core/Tensor.h>

#include "aten_ext/checks.h"
#include "dispatch/stubs/cost_volume/window.h"

namespace percept::aten {

// Checks the tensors, and returns [B, levels, taps y, taps x, H, W]; for Anchor::kFlow, taps x come
// first, as RAFT has them. Pyramids, the anchors other than kOffset, also divide by sqrt(C).
at::Tensor lookup(const at::Tensor& f1, at::TensorList levels, const at::Tensor& position,
                  dispatch::Anchor anchor, at::IntArrayRef radius, std::int64_t dilation,
                  bool bilinear, double scale);

// What a lookup asks of f1 and one level.
void check_lookup_maps(const Checks& check, Named f1, Named level, dispatch::Anchor anchor);

}  // namespace percept::aten
