#include "kernels_cuda/runtime.cuh"

#include <algorithm>
#include <limits>
#include <mutex>
#include <sstream>
#include <stdexcept>
#include <string>

#include "dispatch/cuda_backend.h"
#include "percept_cuda_build.h"

namespace percept::cuda {
namespace {

constexpr int kMaxDevices = 128;  // PyTorch's device index is an int8
constexpr int kSharedBytesWithoutAsking = 48 * 1024;

// Stands for all kernels: they are built for the same architectures.
__global__ void probe() {}

std::string describe_missing_code(int device) {
  cudaDeviceProp gpu{};
  cudaGetDeviceProperties(&gpu, device);
  const std::string capability = std::to_string(gpu.major) + "." + std::to_string(gpu.minor);
  return std::string("torch-percept has no code for ") + gpu.name + " (compute capability " +
         capability + "): it was built for " PERCEPT_CUDA_ARCHITECTURES +
         ". Rebuild it with TORCH_CUDA_ARCH_LIST=" + capability;
}

// Machine code runs within its major version, PTX on anything at least as new.
bool has_code_for(int device) {
  int major = 0, minor = 0;
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device);
  cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device);
  const int capability = 10 * major + minor;
  std::istringstream built(PERCEPT_CUDA_ARCHITECTURES);
  for (std::string word; built >> word;) {
    const int built_major = std::stoi(word), built_minor = word[word.find('.') + 1] - '0';
    const bool old_enough = 10 * built_major + built_minor <= capability;
    if (old_enough && (built_major == major || word.ends_with("PTX"))) return true;
  }
  return false;
}

std::string why_unusable() {
  int driver = 0, devices = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
    return "no NVIDIA driver is installed";
  }
  if (const cudaError_t status = cudaGetDeviceCount(&devices); status != cudaSuccess) {
    return cudaGetErrorString(status);
  }
  for (int device = 0; device < devices; ++device) {
    if (has_code_for(device)) return "";
  }
  return describe_missing_code(0);
}

constexpr dispatch::CudaBackend kBackend{PERCEPT_CUDA_TOOLKIT, PERCEPT_CUDA_ARCHITECTURES,
                                         why_unusable};
[[maybe_unused]] const bool is_registered = dispatch::register_cuda_backend(&kBackend);

}  // namespace

void check(cudaError_t status, const dispatch::Context& context) {
  if (status == cudaSuccess) return;
  if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorInvalidDeviceFunction ||
      status == cudaErrorJitCompilationDisabled) {
    throw std::runtime_error(describe_missing_code(context.device_index));
  }
  throw std::runtime_error("CUDA error on device " + std::to_string(context.device_index) + ": " +
                           cudaGetErrorString(status));
}

const DeviceTraits& device_traits(const dispatch::Context& context) {
  const int device = context.device_index;
  // PyTorch's guard has chosen the device, but may have left its context for later.
  check(cudaSetDevice(device), context);
  static std::once_flag known[kMaxDevices];
  static DeviceTraits all[kMaxDevices];
  std::call_once(known[device], [&] {
    DeviceTraits& traits = all[device];
    cudaFuncAttributes code{};
    check(cudaFuncGetAttributes(&code, probe), context);
    traits.ampere = code.ptxVersion >= 80;
    int driver = 0;
    check(cudaDriverGetVersion(&driver), context);
    // Graphs can capture an early start from CUDA 12.3 on.
    traits.starts_early = code.ptxVersion >= 90 && std::min(driver, CUDART_VERSION) >= 12030;
    check(cudaDeviceGetAttribute(&traits.multiprocessors, cudaDevAttrMultiProcessorCount, device),
          context);
    check(cudaDeviceGetAttribute(&traits.shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin,
                                 device),
          context);
  });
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
  if (grid.blocks == 0) return;
  if (grid.blocks > std::numeric_limits<int>::max()) {
    throw std::length_error("the tensors need more than 2^31 CUDA blocks; split the batch");
  }
  const DeviceTraits& traits = device_traits(context);
  if (grid.shared_bytes > kSharedBytesWithoutAsking) {
    // Always the device's limit: another thread may be about to launch with more than we do.
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               traits.shared_bytes),
          context);
  }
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
