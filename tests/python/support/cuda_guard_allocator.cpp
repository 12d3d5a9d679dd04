// guard_allocator.cpp for the GPU, in the form that torch.cuda.CUDAPluggableAllocator takes.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <atomic>

namespace {

constexpr std::size_t kGuard = 512;  // keeps PyTorch's alignment
constexpr char kPattern = -2, kPoison = -1;

std::atomic<int> overruns{0};

}  // namespace

#pragma GCC visibility push(default)

extern "C" void* allocate_guarded(std::size_t bytes, int, cudaStream_t stream) {
  void* block = nullptr;
  if (bytes == 0 || cudaMallocAsync(&block, bytes + 2 * kGuard, stream) != cudaSuccess)
    return nullptr;
  char* memory = static_cast<char*>(block) + kGuard;
  cudaMemsetAsync(block, kPattern, bytes + 2 * kGuard, stream);
  cudaMemsetAsync(memory, kPoison, bytes, stream);
  return memory;
}

extern "C" void release_guarded(char* memory, std::size_t bytes, int, cudaStream_t stream) {
  if (memory == nullptr) return;
  for (const char* guard : {memory - kGuard, memory + bytes}) {
    std::array<char, kGuard> found{};
    cudaMemcpyAsync(found.data(), guard, kGuard, cudaMemcpyDeviceToHost, stream);
    cudaStreamSynchronize(stream);
    overruns += std::ranges::count(found, kPattern) != kGuard;
  }
  cudaFreeAsync(memory - kGuard, stream);
}

// In all the memory that has been released.
extern "C" int count_overruns() { return overruns; }

#pragma GCC visibility pop
