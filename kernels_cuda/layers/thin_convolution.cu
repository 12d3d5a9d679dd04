// Gives a thin convolution to the tiled kernel of its kind. What that cannot serve runs on plain
// cores: a thread takes a result, or with few outputs a warp does, its lanes across the inputs.
#include "kernels_cuda/layers/thin_convolution.cuh"

namespace percept::cuda::thin {
namespace {

using dispatch::thin_convolution_stub;
using dispatch::ThinKind;

constexpr int kThreads = 256;

template <class T, int Lanes>
__global__ void __launch_bounds__(kThreads) plain_kernel(const __grid_constant__ Args args) {
  const std::int64_t result = global_thread() / Lanes;
  if (result >= args.out.numel()) return;
  const std::int64_t pixel = quotient(result, args.outputs());
  const std::int64_t row = quotient(pixel, args.out_width());
  const std::int64_t image = quotient(row, args.out_height());
  const int output = result - pixel * args.outputs(), x = pixel - row * args.out_width(),
            y = row - image * args.out_height(), lane = threadIdx.x % Lanes;
  const int first_input = args.kind == ThinKind::kDepthwise ? output : 0;
  float sum[] = {0};
  for (int ky = 0; ky < args.kernel_height(); ++ky) {
    for (int kx = 0; kx < args.kernel_width(); ++kx) {
      const int from_y = y * args.stride_y - args.padding_y + ky;
      const int from_x = x * args.stride_x - args.padding_x + kx;
      if (!is_within(from_y, args.height()) || !is_within(from_x, args.width())) continue;
      const T* values = args.input.at<const T>(image, first_input, from_y, from_x);
      const T* weights = args.weight.at<const T>(output, 0, ky, kx);
      for (int c = lane; c < args.weight.size[1]; c += Lanes) {
        sum[0] += static_cast<float>(values[c * args.input.stride[1]]) *
                  static_cast<float>(weights[c * args.weight.stride[1]]);
      }
    }
  }
  sum[0] = sum_lanes<Lanes>(sum[0]) + bias_of(args, output);
  activate(args, sum);
  if (lane == 0) *args.out.at<T>(image, output, y, x) = T(sum[0]);
}

template <int Lanes>
void run_plain(const Args& args, dispatch::Context& context) {
  with_type(args, [&]<class T>(T) {
    launch(context, plain_kernel<T, Lanes>,
           {ceil_div(args.out.numel(), kThreads / Lanes), kThreads}, args);
    return true;
  });
}

void convolve(const Args& args, dispatch::Context& context) {
  if (args.kind == ThinKind::kFewOutputs) {
    if (!try_few_outputs(args, context)) run_plain<kWarp>(args, context);
  } else if (!(args.kind == ThinKind::kFewInputs ? try_few_inputs : try_depthwise)(args, context)) {
    run_plain<1>(args, context);
  }
}

}  // namespace

PERCEPT_REGISTER_CUDA(thin_convolution_stub, convolve);

}  // namespace percept::cuda::thin
