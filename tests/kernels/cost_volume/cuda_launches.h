// What the tests of the CUDA kernels' choice need to know from the runtime.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "dispatch/context.h"

namespace percept::test {

// As the kernels see the GPU, which depends on the build and on PERCEPT_CUDA_SHARED_KB.
bool gpu_has_tensor_cores();
bool gpu_has_warpgroups();
int gpu_shared_bytes();

struct Launch {
  std::string symbol;  // mangled
  unsigned shared_bytes;
};

// Before CUDA 12.3, a kernel cannot be asked for its name.
bool can_list_launches();

// The kernels that `call` launches, as the driver reports them. They do not run.
std::vector<Launch> launches_of(const std::function<void(dispatch::Context&)>& call);

}  // namespace percept::test
