#include "kernels_common/sampling/deformable.h"

namespace percept::cpu {
namespace {

using dispatch::deformable_attention_backward_stub;

void refuse(const dispatch::DeformableBackwardArgs&, dispatch::Context&) {
  throw std::logic_error("deformable_attention_backward_stub has no CPU kernel");
}

}  // namespace

PERCEPT_REGISTER_CPU(deformable_attention_backward_stub, refuse);

}  // namespace percept::cpu
