#include "cuda_backend.h"

#include <atomic>

namespace percept::dispatch {
namespace {

constinit std::atomic<const CudaBackend*> registered_backend{nullptr};

}  // namespace

bool register_cuda_backend(const CudaBackend* backend) noexcept {
  registered_backend.store(backend);
  return true;
}

const CudaBackend* cuda_backend() { return registered_backend.load(); }

}  // namespace percept::dispatch
