#include <percept/ops/cuda_context.h>

#include "kernels_cuda/runtime.cuh"

namespace percept::ops {

std::string why_no_cuda() { return cuda::why_unusable(); }

CudaContext::CudaContext(cudaStream_t on_stream, cudaMemPool_t pool) : pool_(pool) {
  device = dispatch::DeviceType::kCuda;
  stream = on_stream;
  cuda::check(cudaGetDevice(&device_index), *this);
}

void* CudaContext::allocate(std::size_t bytes) {
  cuda::device_traits(*this);
  const auto queue = static_cast<cudaStream_t>(stream);
  void*& memory = blocks_.emplace_back();
  const cudaError_t status = pool_ != nullptr
                                 ? cudaMallocFromPoolAsync(&memory, bytes, pool_, queue)
                                 : cudaMallocAsync(&memory, bytes, queue);
  if (status != cudaSuccess) cudaGetLastError();  // or the caller's next check would find it
  cuda::check(status, *this);
  return memory;
}

void CudaContext::release_scratch(std::size_t mark) noexcept {
  for (; blocks_.size() > mark; blocks_.pop_back()) {
    if (blocks_.back() != nullptr) cudaFreeAsync(blocks_.back(), static_cast<cudaStream_t>(stream));
  }
}

}  // namespace percept::ops
