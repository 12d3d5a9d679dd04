// Replays batch norm from a CUDA graph that allocates and releases its own working memory.
#include <ATen/ops/batch_norm.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/rand.h>
#include <c10/cuda/CUDAGuard.h>
#include <cuda_runtime_api.h>
#include <percept/percept.h>

#include <cstdlib>
#include <iostream>

namespace {

constexpr int kReplays = 1000;
constexpr int kNoGpu = 77;  // the exit status that test runners know as "skipped"

void check(cudaError_t status) { TORCH_CHECK(status == cudaSuccess, cudaGetErrorString(status)); }

// The memory that the driver holds for allocations inside graphs.
std::uint64_t pool_bytes() {
  std::uint64_t bytes = 0;
  check(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrReservedMemCurrent, &bytes));
  return bytes;
}

// A tensor like `model` that is allocated, and later released, in the order of `stream`.
at::Tensor stream_ordered_like(const at::Tensor& model, cudaStream_t stream) {
  void* memory = nullptr;
  check(cudaMallocAsync(&memory, model.nbytes(), stream));
  return at::for_blob(memory, model.sizes())
      .strides(model.strides())
      .options(model.options())
      .target_device(model.device())  // during capture, the address has no device to ask for
      .deleter([stream](void* data) { cudaFreeAsync(data, stream); })
      .make_tensor();
}

template <class Work>
cudaGraphExec_t capture(cudaStream_t stream, const Work& work) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  work();
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiate(&executable, graph));
  check(cudaGraphDestroy(graph));
  return executable;
}

void replay_and_check() {
  const at::Tensor x = at::rand({128, 7, 7, 2048}, at::kCUDA).permute({0, 3, 1, 2});  // NHWC
  const at::Tensor result = at::empty_like(x), values = at::rand({4, 2048}, at::kCUDA).add_(0.5);
  const at::Tensor mean = values[0], variance = values[1], weight = values[2], bias = values[3];
  check(cudaDeviceSynchronize());

  const c10::cuda::CUDAStream stream = c10::cuda::getStreamFromPool();
  const c10::cuda::CUDAStreamGuard on_stream(stream);
  cudaGraphExec_t graph = capture(stream, [&] {
    at::Tensor hidden = stream_ordered_like(x, stream);
    percept::batch_norm_act_out(hidden, x, mean, variance, weight, bias, 1e-5, {}, "relu");
    result.copy_(hidden);  // where the next layer would be
  });

  std::uint64_t first_bytes = 0;
  double worst = 0;
  for (int replay = 0; replay < kReplays; ++replay) {
    x.normal_();
    check(cudaGraphLaunch(graph, stream));
    const at::Tensor expected =
        at::batch_norm(x, weight, bias, mean, variance, false, 0, 1e-5, true).relu_();
    const auto error = result.sub(expected).norm().div(expected.norm()).item<double>();
    TORCH_CHECK(error < 1e-5, "replay ", replay, " is off by ", error);
    worst = std::max(worst, error);
    if (replay == 0) first_bytes = pool_bytes();
    TORCH_CHECK(pool_bytes() == first_bytes, "the pool changed at replay ", replay);
  }
  std::cout << kReplays << " replays, relative error at most " << worst << "\npool: " << first_bytes
            << " bytes after the first, " << pool_bytes() << " after the last\n";
  check(cudaGraphExecDestroy(graph));
}

}  // namespace

int main() try {
  if (!percept::cuda_available()) {
    std::cout << "CUDA is off: " << percept::info().cuda_off_reason << '\n';
    return kNoGpu;
  }
  replay_and_check();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return EXIT_FAILURE;
}
