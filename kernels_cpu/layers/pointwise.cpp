// Chains of elementwise steps on the CPU. A task takes a block of the two innermost dimensions
// through all steps, each of which is one vector loop over floats in the first-level cache. Rows of
// float32 are read and written where they lie; anything else passes through a packed copy.
#include "kernels_common/layers/pointwise.h"

#include <algorithm>
#include <numbers>

#include "kernels_common/layout/copy.h"
#include "kernels_cpu/exponential.h"
#include "kernels_cpu/layers/block.h"
#include "kernels_cpu/tasks.h"

namespace percept::cpu {
namespace {

using namespace dispatch::pointwise;
using dispatch::ceil_div;
using dispatch::pointwise_stub;
using V = Vec<float>;

// A usual chain has three to six blocks, which fit the first-level cache. A transposed block is
// square, so that it uses whole cache lines on both sides.
constexpr int kBlock = 1024, kTransposedColumns = 32;

// A step also computes the lanes past the end of a packed block, which go nowhere.
struct alignas(kCacheLine) Buffers {
  float accumulator[kBlock], spare[kBlock], inputs[kMostInputs][kBlock], saved[kMostSaved][kBlock];
};

PERCEPT_INLINE V relu(V x) { return select(x < V(0), V(0), x); }

PERCEPT_INLINE V gelu(V x) {
  const V a = min(abs(x), V(kGeluEnd));
  constexpr float kLn2 = std::numbers::ln2_v<float>;
  V series(kGeluTerms[0] * kLn2);
  unroll<kGeluTerms.size() - 1>(
      [&](auto i) { series = mul_add(series, a, V(kGeluTerms[i + 1] * kLn2)); });
  return mul_add(-a, exp_of_negative(series), relu(x));
}

// The quotient cancels near 0, where the Taylor series serves.
PERCEPT_INLINE V hyperbolic_tangent(V x) {
  const V a = abs(x), square = x * x, small = exp_of_negative(V(-2) * a);
  V series(-1382.0F / 155925);
  for (const float term : {62.0F / 2835, -17.0F / 315, 2.0F / 15, -1.0F / 3, 1.0F})
    series = mul_add(series, square, V(term));
  return select(a < V(0.4F), a * series, (V(1) - small) / (V(1) + small)) | (x & V(-0.0F));
}

// xsimd's overflows early, and has no subnormal results.
PERCEPT_INLINE V exponential(V x) {
  const V root = exp(x * V(0.5F));
  return root * root;
}

// One step on a block.
struct Pass {
  std::int64_t rows, columns;              // the columns are rounded up to whole vectors
  FloatRows target, accumulator, operand;  // without data, the operand is the constant
  float constant;

  template <class Function>
  PERCEPT_INLINE void unary(const Function& function) const {
    for (std::int64_t y = 0; y < rows; ++y) {
      const float* x = accumulator[y];
      float* to = target[y];
#pragma GCC unroll 2
      for (std::int64_t i = 0; i < columns; i += kLanes<float>)
        store(to + i, function(load(x + i)));
    }
  }

  template <class Function>
  PERCEPT_INLINE void binary(const Function& function) const {
    if (operand.data == nullptr) return unary([&, y = V(constant)](V x) { return function(x, y); });
    for (std::int64_t y = 0; y < rows; ++y) {
      const float *x = accumulator[y], *other = operand[y];
      float* to = target[y];
#pragma GCC unroll 2
      for (std::int64_t i = 0; i < columns; i += kLanes<float>)
        store(to + i, function(load(x + i), load(other + i)));
    }
  }
};

[[gnu::noinline, gnu::flatten]] void apply(Code code, const Pass pass) {
  switch (code) {
    case Code::kLoad:
      return pass.binary([](V, V y) { return y; });
    case Code::kAdd:
      return pass.binary([](V x, V y) { return x + y; });
    case Code::kSubtract:
      return pass.binary([](V x, V y) { return x - y; });
    case Code::kSubtractFrom:
      return pass.binary([](V x, V y) { return y - x; });
    case Code::kMultiply:
      return pass.binary([](V x, V y) { return x * y; });
    case Code::kDivide:
      return pass.binary([](V x, V y) { return x / y; });
    case Code::kDivideInto:
      return pass.binary([](V x, V y) { return y / x; });
    case Code::kMinimum:
      return pass.binary([](V x, V y) { return select((y < x) | isnan(y), y, x); });
    case Code::kMaximum:
      return pass.binary([](V x, V y) { return select((y > x) | isnan(y), y, x); });
    case Code::kLeakyRelu:
      return pass.binary([](V x, V y) { return select(x > V(0), x, x * y); });
    case Code::kNegate:
      return pass.unary([](V x) { return x ^ V(-0.0F); });
    case Code::kAbs:
      return pass.unary([](V x) { return abs(x); });
    case Code::kRelu:
      return pass.unary([](V x) { return relu(x); });
    case Code::kSigmoid:
      return pass.unary([](V x) { return sigmoid(x); });
    case Code::kTanh:
      return pass.unary([](V x) { return hyperbolic_tangent(x); });
    case Code::kSilu:
      return pass.unary([](V x) { return x * sigmoid(x); });
    case Code::kGelu:
      return pass.unary([](V x) { return gelu(x); });
    case Code::kGeluTanh:
      return pass.unary(
          [](V x) { return x * sigmoid(x * mul_add(x * x, V(kGeluCubic), V(kGeluLinear))); });
    case Code::kExp:
      return pass.unary([](V x) { return exponential(x); });
    case Code::kLog:
      return pass.unary([](V x) { return log(x); });
    case Code::kSqrt:
      return pass.unary([](V x) { return sqrt(x); });
    default:  // a save
      return pass.unary([](V x) { return x; });
  }
}

// `blocks` are those of the chain's views.
void run_block(const Chain& chain, const Block* blocks, Buffers& buffers) {
  const Block& out = blocks[0];
  FloatRows inputs[kMostInputs];
  bool is_packed = !out.has_float_vectors() || out.row_stride == out.columns;
  for (int i = 0; i < chain.input_count; ++i) {
    inputs[i] = FloatRows::of(blocks[1 + i], buffers.inputs[i], buffers.spare);
    is_packed &= inputs[i].pitch == out.columns;
  }
  const std::int64_t rows = is_packed ? 1 : out.rows;
  const std::int64_t columns = is_packed ? out.rows * out.columns : out.columns;
  const FloatRows own{buffers.accumulator, out.columns};
  FloatRows accumulator = own;
  for (int i = 0; i < chain.step_count; ++i) {
    const Step& step = chain.steps[i];
    FloatRows operand{}, target = own;
    if (step.source == Source::kInput) operand = inputs[step.index];
    if (step.source == Source::kSaved) operand = {buffers.saved[step.index], out.columns};
    if (step.code == Code::kSave) target = operand;
    const bool is_last = i + 1 == chain.step_count;
    if (is_last && out.has_float_vectors()) {
      target = {static_cast<float*>(out.data), out.row_stride};
    } else if (step.code == Code::kLoad && operand.data != nullptr &&
               (!is_last || operand.pitch == out.columns)) {
      accumulator = operand;
      continue;
    }
    apply(step.code, {rows, columns, target, accumulator, operand, step.constant});
    accumulator = target;
  }
  if (!out.has_float_vectors()) write_block(out, accumulator.data, buffers.spare);
}

void run_chain(Chain chain, dispatch::Context& context) {
  constexpr int kRows = kInner - 1;
  const int crossing = chain.crossing();
  const bool transposes = crossing != kInner;
  for (int i = 0; transposes && i <= chain.input_count; ++i) {
    std::swap(chain.views[i].size[crossing], chain.views[i].size[kRows]);
    std::swap(chain.views[i].stride[crossing], chain.views[i].stride[kRows]);
  }
  const auto& size = chain.out().size;
  if (transposes && chain.step_count == 1 && std::min(size[kRows], size[kInner]) >= kLanes<float>)
    return dispatch::copy_stub(context, {chain.input(0), chain.out(), 0});  // turns whole vectors

  const std::int64_t widest =
      transposes ? std::max<std::int64_t>(kTransposedColumns,
                                          std::bit_floor<unsigned>(kBlock / size[kRows]))
                 : kBlock;
  const std::int64_t columns = std::min(size[kInner], widest), rows = kBlock / columns;
  const std::int64_t across = ceil_div(size[kInner], columns), down = ceil_div(size[kRows], rows);
  const std::int64_t planes = chain.out().numel() / (size[kRows] * size[kInner]);

  Tasks tasks(context, planes * down * across,
              std::min(rows, size[kRows]) * columns * ceil_div(chain.step_count, 2));
  const auto buffers = tasks.scratch<float>(sizeof(Buffers) / sizeof(float));
  tasks.run([&](std::int64_t task, int worker) {
    std::int64_t first[kRank] = {}, rest = task / across;
    first[kInner] = task % across * columns, first[kRows] = rest % down * rows, rest /= down;
    for (int dim = kRows - 1; rest != 0; rest /= size[dim--]) first[dim] = rest % size[dim];
    Block blocks[1 + kMostInputs] = {};
    for (int i = 0; i <= chain.input_count; ++i) {
      const auto& view = chain.views[i];
      std::int64_t offset = 0;
      for (int dim = 0; dim < kRank; ++dim) offset += first[dim] * view.stride[dim];
      blocks[i] = {view.at<char>() + offset * element_size(view.dtype),
                   view.dtype,
                   std::min(rows, size[kRows] - first[kRows]),
                   std::min(columns, size[kInner] - first[kInner]),
                   view.stride[kRows],
                   view.stride[kInner]};
    }
    run_block(chain, blocks, *reinterpret_cast<Buffers*>(buffers[worker]));
  });
}

void pointwise(const dispatch::PointwiseArgs& args, dispatch::Context& context) {
  for (const Chain& chain : args.chains) run_chain(chain, context);
}

}  // namespace

PERCEPT_REGISTER_CPU(pointwise_stub, pointwise);

}  // namespace percept::cpu
