#include "runtimes/tvm/device.h"

#include <percept/ops/cpu_context.h>
#include <tvm/ffi/extra/c_env_api.h>

#ifdef PERCEPT_TVM_CUDA
#include <percept/ops/cuda_context.h>

#include <map>
#include <mutex>
#endif

namespace percept::runtimes::tvm {
namespace {

#ifdef PERCEPT_TVM_CUDA
void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next call would find it
  throw std::runtime_error(std::string("CUDA error: ") + cudaGetErrorString(status));
}

class CurrentGpu {
 public:
  explicit CurrentGpu(int index) {
    check(cudaGetDevice(&before_));
    check(cudaSetDevice(index));
  }
  ~CurrentGpu() { cudaSetDevice(before_); }
  CurrentGpu(const CurrentGpu&) = delete;
  CurrentGpu& operator=(const CurrentGpu&) = delete;

 private:
  int before_ = 0;
};

// CUDA's default pool gives its memory back at each synchronisation, and getting it again takes
// longer than most kernels. Null on a GPU without pools.
cudaMemPool_t scratch_pool(int index) {
  static std::mutex mutex;
  static std::map<int, cudaMemPool_t> pools;
  const std::scoped_lock lock(mutex);
  const auto [entry, is_new] = pools.try_emplace(index, nullptr);
  if (!is_new) return entry->second;
  int has_pools = 0;
  check(cudaDeviceGetAttribute(&has_pools, cudaDevAttrMemoryPoolsSupported, index));
  if (has_pools == 0) return nullptr;

  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice, properties.location.id = index;
  std::uint64_t kept_bytes = std::uint64_t{256} << 20;
  auto mode = cudaStreamCaptureModeRelaxed;  // a graph may be being captured
  cudaThreadExchangeStreamCaptureMode(&mode);
  cudaError_t status = cudaMemPoolCreate(&entry->second, &properties);
  if (status == cudaSuccess)
    status = cudaMemPoolSetAttribute(entry->second, cudaMemPoolAttrReleaseThreshold, &kept_bytes);
  cudaThreadExchangeStreamCaptureMode(&mode);
  check(status);
  return entry->second;
}

struct GpuCall {
  explicit GpuCall(int index)
      : current(index),
        context(static_cast<cudaStream_t>(TVMFFIEnvGetStream(kDLCUDA, index)),
                scratch_pool(index)) {}

  CurrentGpu current;
  ops::CudaContext context;
};
#endif

void require_cpu(DLDevice device) {
  if (device.device_type != kDLCPU)
    throw std::invalid_argument("this build of torch-percept has no kernels for " +
                                name_of(device));
}

}  // namespace

std::string name_of(DLDevice device) {
  if (device.device_type == kDLCPU) return "cpu";
  if (device.device_type == kDLCUDA) return "cuda:" + std::to_string(device.device_id);
  return "DLPack's device type " + std::to_string(device.device_type);
}

std::shared_ptr<void> allocate(DLDevice device, std::size_t bytes) {
#ifdef PERCEPT_TVM_CUDA
  if (device.device_type == kDLCUDA) {  // not in the stream's order: a result may outlive it
    const CurrentGpu current(device.device_id);
    void* memory = nullptr;
    check(cudaMalloc(&memory, bytes));
    return {memory, cudaFree};
  }
#endif
  require_cpu(device);
  static constexpr std::align_val_t kAlignment{256};
  return {::operator new(bytes, kAlignment),
          [](void* memory) { ::operator delete(memory, kAlignment); }};
}

std::shared_ptr<dispatch::Context> context_for(DLDevice device) {
#ifdef PERCEPT_TVM_CUDA
  if (device.device_type == kDLCUDA) {
    const auto call = std::make_shared<GpuCall>(device.device_id);
    return {call, &call->context};
  }
#endif
  require_cpu(device);
  return std::make_shared<ops::CpuContext>();
}

bool has_named_stream(DLDevice device) {
  return TVMFFIEnvGetStream(device.device_type, device.device_id) != nullptr;
}

void wait_for([[maybe_unused]] const dispatch::Context& context) {
#ifdef PERCEPT_TVM_CUDA
  if (context.device == dispatch::DeviceType::kCuda)
    check(cudaStreamSynchronize(static_cast<cudaStream_t>(context.stream)));
#endif
}

}  // namespace percept::runtimes::tvm
