#include "kernels_common/sampling/deformable.h"

namespace percept::cpu {
namespace {

using dispatch::deformable_attention_stub;

void refuse(const dispatch::DeformableArgs&, dispatch::Context&) {
  throw std::logic_error("deformable_attention_stub has no CPU kernel");
}

}  // namespace

PERCEPT_REGISTER_CPU(deformable_attention_stub, refuse);

}  // namespace percept::cpu
