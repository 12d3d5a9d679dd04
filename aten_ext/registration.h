// What every operator needs from PyTorch's dispatcher.
#pragma once

#include <ATen/autocast_mode.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

namespace percept::aten {

// A typed handle for calling an operator through the dispatcher. Keep it in a static.
template <class Signature>
c10::TypedOperatorHandle<Signature> find_operator(const char* name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, "").typed<Signature>();
}

// One function serves all devices: it checks and allocates, and returns there for meta tensors.
template <auto Function>
void register_for_devices(torch::Library& library, const char* name) {
  for (const auto key : {c10::DispatchKey::CPU, c10::DispatchKey::CUDA, c10::DispatchKey::Meta}) {
    library.impl(name, torch::dispatch(key, TORCH_FN(Function)));
  }
}

template <auto Function>
void register_autograd(torch::Library& library, const char* name) {
  library.impl(name, torch::dispatch(c10::DispatchKey::Autograd, TORCH_FN(Function)));
}

template <auto Function>
void register_autocast(torch::Library& library, const char* name) {
  for (const auto key : {c10::DispatchKey::AutocastCPU, c10::DispatchKey::AutocastCUDA}) {
    library.impl(name, torch::dispatch(key, TORCH_FN(Function)));
  }
}

// For an autocast kernel: casts features as a matrix product would, and turns autocast off for
// the call that follows.
class Autocast {
 public:
  explicit Autocast(const at::Tensor& tensor)
      : device_(tensor.device().type()),
        enabled_(at::autocast::is_autocast_available(device_) &&
                 at::autocast::is_autocast_enabled(device_)),
        guard_(c10::autocast_dispatch_keyset) {}

  at::Tensor operator()(const at::Tensor& features) const {
    if (!enabled_) return features;
    return at::autocast::cached_cast(at::autocast::get_autocast_dtype(device_), features, device_);
  }

 private:
  c10::DeviceType device_;
  bool enabled_;
  c10::impl::ExcludeDispatchKeyGuard guard_;
};

}  // namespace percept::aten
