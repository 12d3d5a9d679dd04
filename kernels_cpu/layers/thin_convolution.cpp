// The thin convolutions. A task takes a row of the result, four pixels at a time, with vectors
// across the many channels: the inputs where the outputs are few, and else the outputs. A table
// holds the address of each tap's pixel, or of zeros in the padding, so the loops have no borders.
#include "kernels_common/layers/thin_convolution.h"

#include <algorithm>
#include <array>

#include "kernels_cpu/norm/affine.h"
#include "kernels_cpu/storage.h"
#include "kernels_cpu/tasks.h"

namespace percept::cpu {
namespace {

using dispatch::thin_convolution_stub;
using dispatch::ThinKind;
using Args = dispatch::ThinConvolutionArgs;
using V = Vec<float>;

constexpr int kWidth = kLanes<float>;
constexpr int kPixels = 4;             // as many as store_sums adds up
constexpr int kDeep = kRegisters / 8;  // sums for each pixel, which take half the registers

// The result's pixels from (y, x) on, and what each of their taps reads.
template <class Input>
struct Windows {
  using Tap = std::array<const Input*, kPixels>;
  std::int64_t image;
  int y, x, pixels;
  const Tap* taps;
};

template <class Input, class Body>
void for_each_window(const Args& args, dispatch::Context& context, const Body& body) {
  Input* zeros = context.scratch<Input>(args.inputs());
  std::fill_n(zeros, args.inputs(), Input{});
  Tasks tasks(context, args.out.size[0] * args.out_height(),
              args.out_width() * args.weight.numel() / kWidth);
  const auto tables = tasks.scratch<typename Windows<Input>::Tap>(args.taps());
  tasks.run([&](std::int64_t task, int worker) {
    const std::int64_t image = task / args.out_height();
    const int y = static_cast<int>(task % args.out_height());
    for (int x = 0; x < args.out_width(); x += kPixels) {
      auto* tap = tables[worker];
      for (int ky = 0; ky < args.kernel_height(); ++ky) {
        const int from_y = y * args.stride_y - args.padding_y + ky;
        const unsigned width = from_y >= 0 && from_y < args.height() ? args.width() : 0;
        const Input* row = args.input.at<const Input>(image, 0, width > 0 ? from_y : 0);
        for (int kx = 0; kx < args.kernel_width(); ++kx, ++tap) {
          unroll<kPixels>([&](auto i) {
            const unsigned from_x = (x + i) * args.stride_x - args.padding_x + kx;
            (*tap)[i] = from_x < width ? row + from_x * args.input.stride[3] : zeros;
          });
        }
      }
      body(Windows<Input>{image, y, x, std::min(kPixels, args.out_width() - x), tables[worker]});
    }
  });
}

template <class Stored>
class Convolver {
 public:
  Convolver(const Args& args, dispatch::Context& context)
      : args_(args),
        activator_(args.activation, args.negative_slope),
        weights_(args.weight.at<const Stored>()),
        biases_(context.scratch<float>(args.outputs() + kWidth)) {
    for (int first = 0; first < args.outputs(); first += kWidth) {
      store(biases_ + first, read_channels<float>(args.bias, first, 0));
    }
  }

  void few_outputs(const Windows<Stored>& windows) const {
    int first = 0;
    for (; first + kDeep <= args_.outputs(); first += kDeep) dots<kDeep>(windows, first);
    for (; first + 2 <= args_.outputs(); first += 2) dots<2>(windows, first);
    if (first < args_.outputs()) dots<1>(windows, first);
  }

  template <ThinKind Kind, class Input>
  void many_outputs(const Windows<Input>& windows) const {
    int first = 0;
    for (; first + kDeep * kWidth <= args_.outputs(); first += kDeep * kWidth) {
      vectors<Kind, kDeep>(windows, first, Whole{});
    }
    for (; first + kWidth <= args_.outputs(); first += kWidth) {
      vectors<Kind, 1>(windows, first, Whole{});
    }
    if (first < args_.outputs()) vectors<Kind, 1>(windows, first, args_.outputs() - first);
  }

 private:
  using Whole = std::integral_constant<int, kWidth>;

  // NaN stays NaN.
  PERCEPT_INLINE V activated(V z) const {
    z = activator_(z);
    return select(z > V(args_.ceiling), V(args_.ceiling), z);
  }

  template <int Outputs>
  void dots(const Windows<Stored>& windows, int first) const {
    const std::int64_t inputs = args_.inputs();
    V sums[Outputs][kPixels];
    unroll<Outputs * kPixels>([&](auto i) { sums[i / kPixels][i % kPixels] = V(0); });
    for (std::int64_t tap = 0; tap < args_.taps(); ++tap) {
      const auto pixels = windows.taps[tap];
      const Stored* weights = weights_ + (tap * args_.outputs() + first) * inputs;
      const auto add = [&](std::int64_t c, auto count) __attribute__((always_inline)) {
        V w[Outputs];
        unroll<Outputs>([&](auto o) { w[o] = in_register(load(weights + o * inputs + c, count)); });
        unroll<kPixels>([&](auto i) {
          const V value = in_register(load(pixels[i] + c, count));
          unroll<Outputs>([&](auto o) { sums[o][i] = mul_add(value, w[o], sums[o][i]); });
        });
      };
      std::int64_t c = 0;
      for (; c + kWidth <= inputs; c += kWidth) add(c, Whole{});
      if (c < inputs) add(c, inputs - c);
    }
    unroll<Outputs>([&](auto o) {
      float totals[kWidth] = {};
      store_sums(totals, sums[o][0], sums[o][1], sums[o][2], sums[o][3]);
      store(args_.out.at<Stored>(windows.image, first + o, windows.y, windows.x),
            activated(load(totals) + V(biases_[first + o])), windows.pixels, args_.out.stride[3]);
    });
  }

  // `count` lanes of each vector are used.
  template <ThinKind Kind, int Vectors, class Input>
  void vectors(const Windows<Input>& windows, int first, auto count) const {
    const std::int64_t depth = Kind == ThinKind::kDepthwise ? 1 : args_.inputs();
    V sums[Vectors][kPixels];
    unroll<Vectors * kPixels>([&](auto i) {
      sums[i / kPixels][i % kPixels] = load(biases_ + first + i / kPixels * kWidth);
    });
    for (std::int64_t tap = 0; tap < args_.taps(); ++tap) {
      const auto pixels = windows.taps[tap];
      for (std::int64_t c = 0; c < depth; ++c) {
        const Stored* weights = weights_ + (tap * depth + c) * args_.outputs() + first;
        unroll<Vectors>([&](auto v) {
          const V w = in_register(load(weights + v * kWidth, count));
          unroll<kPixels>([&](auto i) {
            if constexpr (Kind == ThinKind::kDepthwise) {
              sums[v][i] = mul_add(load(pixels[i] + first + v * kWidth, count), w, sums[v][i]);
            } else {
              sums[v][i] = mul_add(V(pixels[i][c]), w, sums[v][i]);
            }
          });
        });
      }
    }
    unroll<kPixels>([&](auto i) {
      if (i >= windows.pixels) return;
      Stored* target = args_.out.at<Stored>(windows.image, first, windows.y, windows.x + i);
      unroll<Vectors>([&](auto v) { store(target + v * kWidth, activated(sums[v][i]), count); });
    });
  }

  const Args& args_;
  Activator<float> activator_;
  const Stored* weights_;
  float* biases_;
};

// With the input as channels-last floats, which can be broadcast from memory.
template <class Stored>
Args with_float_input(const Args& args, dispatch::Context& context) {
  const std::int64_t inputs = args.inputs(), height = args.height(), width = args.width();
  Args result = args;
  result.input = {context.scratch<float>(args.input.numel()),
                  dispatch::DType::kFloat32,
                  {args.input.size[0], inputs, height, width},
                  {height * width * inputs, 1, width * inputs, inputs}};
  Tasks(context, args.input.size[0] * height, width * inputs).run([&](std::int64_t row, int) {
    for (std::int64_t c = 0; c < inputs; ++c) {
      for (std::int64_t x = 0; x < width; x += kWidth) {
        const auto* source = args.input.at<const Stored>(row / height, c, row % height, x);
        store(result.input.at<float>(0, c, row, x), load(source, width - x, args.input.stride[3]),
              width - x, inputs);
      }
    }
  });
  return result;
}

void thin_convolution(const Args& args, dispatch::Context& context) {
  with_stored<float>(args.out.dtype, [&]<class Stored>(Stored) {
    const Convolver<Stored> convolver(args, context);
    if (args.kind == ThinKind::kFewInputs) {
      for_each_window<float>(with_float_input<Stored>(args, context), context, [&](auto windows) {
        convolver.template many_outputs<ThinKind::kFewInputs>(windows);
      });
      return;
    }
    for_each_window<Stored>(args, context, [&](auto windows) {
      if (args.kind == ThinKind::kFewOutputs) return convolver.few_outputs(windows);
      convolver.template many_outputs<ThinKind::kDepthwise>(windows);
    });
  });
}

}  // namespace

PERCEPT_REGISTER_CPU(thin_convolution_stub, thin_convolution);

}  // namespace percept::cpu
