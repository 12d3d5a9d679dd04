// How the CUDA library, once loaded, tells the rest of the program about itself.
#pragma once

#include <string>

#include "macros.h"

namespace percept::dispatch {

struct CudaBackend {
  const char* toolkit_version;
  const char* architectures;  // as in TORCH_CUDA_ARCH_LIST: "8.0 9.0+PTX"
  // Why no GPU of this machine can run the kernels, or "" if one can. Creates no CUDA context.
  std::string (*why_unusable)();
};

PERCEPT_EXPORT bool register_cuda_backend(const CudaBackend* backend) noexcept;

// Null until the CUDA library is loaded.
PERCEPT_EXPORT const CudaBackend* cuda_backend();

}  // namespace percept::dispatch
