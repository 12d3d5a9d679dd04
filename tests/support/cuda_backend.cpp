#include "dispatch/cuda_backend.h"

#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <iostream>
#include <stdexcept>

#include "tests/support/backend.h"

namespace percept::test {
namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

}  // namespace

dispatch::DeviceType device_type() { return dispatch::DeviceType::kCuda; }

std::shared_ptr<void> allocate_exactly(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes));
  return {memory, cudaFree};
}

void copy_bytes(void* target, const void* source, std::size_t bytes) {
  if (bytes != 0) check(cudaMemcpy(target, source, bytes, cudaMemcpyDefault));
}

const char* expected_kernel() { return "cuda"; }

}  // namespace percept::test

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  const std::string reason = percept::dispatch::cuda_backend()->why_unusable();
  if (!reason.empty()) {
    std::cout << "CUDA is off: " << reason << '\n';
    return std::getenv("PERCEPT_REQUIRE_GPU") != nullptr ? EXIT_FAILURE : PERCEPT_SKIPPED;
  }
  return RUN_ALL_TESTS();
}
