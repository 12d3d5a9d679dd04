// The first half of deformable attention's backward pass.
#pragma once

#include "dispatch/context.h"
#include "kernels_common/sampling/deformable.h"

namespace percept::cuda::deformable {

// Writes the gradients of the locations and the weights, if they are wanted. Returns the weights,
// after their softmax if there is one.
dispatch::View<4> write_slopes(const dispatch::DeformableBackwardArgs& args,
                               dispatch::Context& context);

}  // namespace percept::cuda::deformable
