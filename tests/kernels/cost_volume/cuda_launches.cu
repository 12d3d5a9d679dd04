#include "tests/kernels/cost_volume/cuda_launches.h"

#include "kernels_cuda/runtime.cuh"
#include "tests/support/backend.h"

namespace percept::test {

bool gpu_has_tensor_cores() { return cuda::device_traits(TestContext()).ampere; }

bool gpu_has_warpgroups() { return cuda::device_traits(TestContext()).warpgroups; }

int gpu_shared_bytes() { return cuda::device_traits(TestContext()).shared_bytes; }

bool can_list_launches() {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  return CUDART_VERSION >= 12030 && driver >= 12030;
}

std::vector<Launch> launches_of(const std::function<void(dispatch::Context&)>& call) {
  TestContext context;
  const auto check = [&](cudaError_t status) { cuda::check(status, context); };
  // Relaxed, and on a stream of its own, because the context allocates and fills its scratch.
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  context.stream = stream;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
  call(context);
  check(cudaStreamEndCapture(stream, &graph));

  std::size_t count = 0;
  check(cudaGraphGetNodes(graph, nullptr, &count));
  std::vector<cudaGraphNode_t> nodes(count);
  check(cudaGraphGetNodes(graph, nodes.data(), &count));
  std::vector<Launch> launches;
  for (const cudaGraphNode_t node : nodes) {
    cudaGraphNodeType type{};
    check(cudaGraphNodeGetType(node, &type));
    if (type != cudaGraphNodeTypeKernel) continue;
    cudaKernelNodeParams params{};
    check(cudaGraphKernelNodeGetParams(node, &params));
    const char* symbol = "";
#if CUDART_VERSION >= 12030
    check(cudaFuncGetName(&symbol, params.func));
#endif
    launches.push_back({symbol, params.sharedMemBytes});
  }
  check(cudaGraphDestroy(graph));
  check(cudaStreamDestroy(stream));
  return launches;
}

}  // namespace percept::test
