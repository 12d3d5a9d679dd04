// RAFT's lookup on Hopper: radius 4, half precision and up to 256 channels.
#pragma once

#include "kernels_cuda/choice.h"
#include "kernels_cuda/cost_volume/lookup/plan.cuh"

namespace percept::cuda {

Candidate warpgroups_for(const LookupPlan& plan, const dispatch::Context& context);
void look_up_by_warpgroups(const LookupPlan& plan, double scale, const dispatch::Context& context);

}  // namespace percept::cuda
