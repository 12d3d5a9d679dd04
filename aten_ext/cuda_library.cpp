// load_cuda_library() of percept/runtime.h.
#include <c10/util/Exception.h>
#include <dlfcn.h>
#include <percept/runtime.h>

#include <climits>
#include <string>

#include "dispatch/cuda_backend.h"

namespace percept {

void load_cuda_library() {
  if (dispatch::cuda_backend() != nullptr) return;
  // The CUDA kernels register with the stubs of this shared library, and with no others.
  void* self = dlopen("libpercept_kernels.so", RTLD_LAZY | RTLD_NOLOAD);
  TORCH_CHECK(self != nullptr,
              "load_cuda_library: torch-percept is linked statically; link percept::cuda_static");
  char folder[PATH_MAX] = {};
  const bool has_folder = dlinfo(self, RTLD_DI_ORIGIN, folder) == 0;
  dlclose(self);
  const std::string path = (has_folder ? std::string(folder) + "/" : "") + "libpercept_cuda.so";
  TORCH_CHECK(dlopen(path.c_str(), RTLD_NOW) != nullptr, "load_cuda_library: ", dlerror());
}

}  // namespace percept
