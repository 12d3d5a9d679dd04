// Which kernels there are, and which ones run.
#pragma once

#include <percept/export.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace percept {

// "default", "avx", "avx2" or "avx512".
PERCEPT_API std::string cpu_capability();

// Those that this build has and this machine can run, lowest first.
PERCEPT_API std::vector<std::string> supported_cpu_capabilities();

// Switches the whole process to a CPU capability while it lives; of guards that overlap, the
// newest decides. Throws c10::ValueError if the name is unknown or this machine cannot run it.
class PERCEPT_API CpuCapabilityGuard {
 public:
  explicit CpuCapabilityGuard(std::string_view capability);
  ~CpuCapabilityGuard();
  CpuCapabilityGuard(const CpuCapabilityGuard&) = delete;
  CpuCapabilityGuard& operator=(const CpuCapabilityGuard&) = delete;

 private:
  std::int64_t ticket_;
};

// Whether the operators accept CUDA tensors here. info() says why not.
PERCEPT_API bool cuda_available();

// Gives a program that links percept::percept the CUDA kernels, from the libpercept_cuda.so beside
// that library. Does nothing if they are there; throws c10::Error if they cannot be loaded.
PERCEPT_API void load_cuda_library();

struct Info {
  std::string version;
  std::string built_with_torch;
  std::string cpu_capability;
  std::vector<std::string> supported_cpu_capabilities;
  std::string cuda_toolkit;  // this and the next are empty without the CUDA library
  std::vector<std::string> cuda_architectures;
  std::string cuda_off_reason;                              // empty if CUDA is available
  std::map<std::string, std::vector<std::string>> kernels;  // by stub: its tiers and "cuda"
};

PERCEPT_API Info info();

}  // namespace percept
