#include "depth.h"

constexpr int kThreads = 256;

static __global__ void depth_kernel(DepthArgs args) {
  const std::int64_t i = std::int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (i < args.count) args.depth[i] = args(args.disparity[i]);
}

static void depth(const DepthArgs& args, percept::dispatch::Context& context) {
  const auto blocks = static_cast<unsigned>((args.count + kThreads - 1) / kThreads);
  depth_kernel<<<blocks, kThreads, 0, static_cast<cudaStream_t>(context.stream)>>>(args);
  const cudaError_t status = cudaGetLastError();
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

PERCEPT_REGISTER_CUDA(depth_stub, depth);
