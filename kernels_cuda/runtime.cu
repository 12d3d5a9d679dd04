#include "kernels_cuda/runtime.cuh"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>
#include <utility>

#include "dispatch/cuda_backend.h"
#include "kernels_cuda/architectures.h"
#include "kernels_cuda/warpgroup.cuh"
#include "percept_cuda_build.h"

namespace percept::cuda {
namespace {

constexpr int kMaxDevices = 128;  // PyTorch's device index is an int8
constexpr int kSharedBytesWithoutAsking = 48 * 1024;

// Stands for all kernels: they are built for the same architectures. No attribute names an "a"
// target, so the bound does.
__global__ void __launch_bounds__(kWarpgroups ? kWarpgroup : kWarp) probe() {}

int capability_of(int device) {
  int major = 0, minor = 0;
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device);
  cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device);
  return 10 * major + minor;
}

std::string why_no_code_for(int device) {
  cudaDeviceProp gpu{};
  cudaGetDeviceProperties(&gpu, device);
  return describe_missing_code(gpu.name, capability_of(device), PERCEPT_CUDA_ARCHITECTURES);
}

constexpr dispatch::CudaBackend kBackend{PERCEPT_CUDA_TOOLKIT, PERCEPT_CUDA_ARCHITECTURES,
                                         why_unusable};
[[maybe_unused]] const bool is_registered = dispatch::register_cuda_backend(&kBackend);

// What PERCEPT_CUDA_SHARED_KB leaves a block.
int shared_bytes_allowed() {
  constexpr long kFewest = 64, kMost = 1 << 20;
  const char* text = std::getenv("PERCEPT_CUDA_SHARED_KB");
  if (text == nullptr || *text == 0) return std::numeric_limits<int>::max();
  char* end = nullptr;
  const long kilobytes = std::strtol(text, &end, 10);
  if (*end != 0 || kilobytes < kFewest) {
    throw std::invalid_argument(
        std::string("PERCEPT_CUDA_SHARED_KB must be a whole number from 64 on, got '") + text +
        "'");
  }
  return static_cast<int>(std::min(kilobytes, kMost)) * 1024;
}

DeviceTraits measure_device(const dispatch::Context& context) {
  const auto attribute = [&](cudaDeviceAttr which) {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, which, context.device_index), context);
    return value;
  };
  cudaFuncAttributes code{};
  check(cudaFuncGetAttributes(&code, probe), context);
  int driver = 0;
  check(cudaDriverGetVersion(&driver), context);
  const int most = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  const int allowed = std::min(most, shared_bytes_allowed());
  const int reserved = attribute(cudaDevAttrReservedSharedMemoryPerBlock);
  return {.ampere = code.ptxVersion >= 80,
          .warpgroups = code.maxThreadsPerBlock == kWarpgroup,
          // Graphs can capture an early start from CUDA 12.3 on.
          .starts_early = code.ptxVersion >= 90 && std::min(driver, CUDART_VERSION) >= 12030,
          .multiprocessors = attribute(cudaDevAttrMultiProcessorCount),
          .shared_bytes = allowed,
          .reserved_bytes = reserved,
          .shared_percent = 100 * (allowed + reserved) / (most + reserved)};
}

int static_shared_bytes(const dispatch::Context& context, const void* kernel) {
  thread_local std::map<std::pair<int, const void*>, int> known;
  const std::pair key(context.device_index, kernel);
  if (const auto found = known.find(key); found != known.end()) return found->second;
  cudaFuncAttributes code{};
  check(cudaFuncGetAttributes(&code, kernel), context);
  return known[key] = static_cast<int>(code.sharedSizeBytes);
}

// Every limit is on the sum of what a launch asks for and what the kernel declares.
void grant_shared_memory(const dispatch::Context& context, const DeviceTraits& traits,
                         const void* kernel, int asked) {
  const int declared = static_shared_bytes(context, kernel);
  if (declared + asked > traits.shared_bytes) {
    throw std::logic_error("a kernel wants " + std::to_string(declared + asked) +
                           " bytes of shared memory, and the GPU has " +
                           std::to_string(traits.shared_bytes));
  }
  const auto set = [&](cudaFuncAttribute which, int value) {
    check(cudaFuncSetAttribute(kernel, which, value), context);
  };
  // Always the device's limit: another thread may be about to launch with more than we do.
  if (declared + asked > kSharedBytesWithoutAsking) {
    set(cudaFuncAttributeMaxDynamicSharedMemorySize, traits.shared_bytes - declared);
  }
  if (traits.shared_percent < 100) {
    set(cudaFuncAttributePreferredSharedMemoryCarveout, traits.shared_percent);
  }
}

}  // namespace

std::string why_unusable() {
  int driver = 0, devices = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
    return "no NVIDIA driver is installed";
  }
  if (const cudaError_t status = cudaGetDeviceCount(&devices); status != cudaSuccess) {
    return cudaGetErrorString(status);
  }
  for (int device = 0; device < devices; ++device) {
    if (has_code_for(capability_of(device), PERCEPT_CUDA_ARCHITECTURES)) return "";
  }
  return why_no_code_for(0);
}

void check(cudaError_t status, const dispatch::Context& context) {
  if (status == cudaSuccess) return;
  if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorInvalidDeviceFunction ||
      status == cudaErrorJitCompilationDisabled) {
    throw std::runtime_error(why_no_code_for(context.device_index));
  }
  throw std::runtime_error("CUDA error on device " + std::to_string(context.device_index) + ": " +
                           cudaGetErrorString(status));
}

const DeviceTraits& device_traits(const dispatch::Context& context) {
  const int device = context.device_index;
  // Setting the device that is current would leave a context of the caller's for the primary one.
  int current = 0;
  check(cudaGetDevice(&current), context);
  if (current != device) check(cudaSetDevice(device), context);
  static std::once_flag known[kMaxDevices];
  static DeviceTraits all[kMaxDevices];
  std::call_once(known[device], [&] { all[device] = measure_device(context); });
  return all[device];
}

void fill_bytes(const dispatch::Context& context, void* target, int value, std::size_t bytes) {
  device_traits(context);
  check(cudaMemsetAsync(target, value, bytes, static_cast<cudaStream_t>(context.stream)), context);
}

void copy_to_host(const dispatch::Context& context, void* target, const void* source,
                  std::size_t bytes) {
  const auto stream = static_cast<cudaStream_t>(context.stream);
  check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDeviceToHost, stream), context);
  check(cudaStreamSynchronize(stream), context);
}

void launch_untyped(const dispatch::Context& context, const void* kernel, Grid grid, void* params) {
  context.poll();
  if (grid.blocks == 0) return;
  if (grid.blocks > std::numeric_limits<int>::max()) {
    throw std::length_error("the tensors need more than 2^31 CUDA blocks; split the batch");
  }
  const DeviceTraits& traits = device_traits(context);
  if (grid.shared_bytes > 0) grant_shared_memory(context, traits, kernel, grid.shared_bytes);
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{static_cast<unsigned>(grid.blocks),
                                  static_cast<unsigned>(grid.threads),
                                  static_cast<std::size_t>(grid.shared_bytes),
                                  static_cast<cudaStream_t>(context.stream),
                                  &early,
                                  grid.starts_early && traits.starts_early};
  check(cudaLaunchKernelExC(&config, kernel, &params), context);
}

}  // namespace percept::cuda
