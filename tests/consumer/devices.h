#pragma once

#include <ATen/core/Tensor.h>
#include <gtest/gtest.h>
#include <percept/runtime.h>

#include <cstdlib>
#include <vector>

// The CPU, and the GPU if there is one.
inline std::vector<at::Device> devices() {
  if (percept::cuda_available()) return {at::kCPU, at::kCUDA};
  EXPECT_EQ(std::getenv("PERCEPT_REQUIRE_GPU"), nullptr) << percept::info().cuda_off_reason;
  return {at::kCPU};
}
