// The backward pass of a stereo lookup, whose windows stay on their pixels' rows.
#pragma once

#include "kernels_cuda/choice.h"
#include "kernels_cuda/cost_volume/lookup/inputs.cuh"

namespace percept::cuda {

Candidate row_backward_for(const dispatch::LookupBackwardArgs& args,
                           const dispatch::Context& context);
void row_backward(const dispatch::LookupBackwardArgs& args, const PackedInputs& in,
                  dispatch::Context& context);

}  // namespace percept::cuda
