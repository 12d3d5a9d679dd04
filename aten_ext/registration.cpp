#include "aten_ext/registration.h"

#include <ATen/autocast_mode.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>

#include <cstring>

namespace percept::aten {
namespace {

at::Tensor narrowed(const at::Tensor& features) {
  if (!features.defined()) return features;
  const c10::DeviceType device = features.device().type();
  if ((device != c10::kCPU && device != c10::kCUDA) || !at::autocast::is_autocast_enabled(device)) {
    return features;
  }
  return at::autocast::cached_cast(at::autocast::get_autocast_dtype(device), features, device);
}

void autocast_features(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const auto arguments = stack->end() - std::ssize(op.schema().arguments());
  for (auto features = arguments; features != arguments + 2; ++features) {
    *features = features->isTensor() ? c10::IValue(narrowed(features->toTensor()))
                                     : c10::IValue(c10::fmap(features->toTensorVector(), narrowed));
  }
  const c10::impl::ExcludeDispatchKeyGuard autocast_off(c10::autocast_dispatch_keyset);
  op.callBoxed(stack);
}

}  // namespace

Operator::Operator(torch::Library& library, const char* schema)
    : library_(library), name_(schema, std::strcspn(schema, "(")) {
  library.def(schema, {at::Tag::pt2_compliant_tag});
}

Operator& Operator::no_gradient() {
  library_.impl(name_.c_str(), Key::Autograd, torch::autograd::autogradNotImplementedFallback());
  return *this;
}

Operator& Operator::autocast() {
  return boxed_on<autocast_features>(Key::AutocastCPU, Key::AutocastCUDA);
}

}  // namespace percept::aten
