// Which kernel serves a lookup. All but the `spans` kernels use tensor cores.
#pragma once

#include "kernels_cuda/choice.h"
#include "kernels_cuda/cost_volume/lookup/plan.cuh"

namespace percept::cuda {

// For every pass.
Kernel choose_tiles(const PackedInputs& in, const dispatch::View<4>& f1);

// For the forward pass and the positions' gradient.
Kernel choose_dots_kernel(const LookupPlan& plan, const dispatch::View<4>& f1,
                          const dispatch::Context& context);

// For the features' gradients.
Kernel choose_backward_kernel(const dispatch::View<4>& f1, const dispatch::Context& context);

}  // namespace percept::cuda
