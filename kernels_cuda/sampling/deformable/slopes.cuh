// The half of deformable attention's backward pass that reads the value.
#pragma once

#include "dispatch/context.h"
#include "kernels_common/sampling/deformable.h"

namespace percept::cuda::deformable {

// Writes the gradients of the locations and the weights, if they are wanted. Returns the weights,
// after their softmax if there is one. To be `early`, it must follow a kernel that did not start
// early itself, and that writes nothing which this reads.
dispatch::View<4> write_slopes(const dispatch::DeformableBackwardArgs& args, bool early,
                               dispatch::Context& context);

}  // namespace percept::cuda::deformable
