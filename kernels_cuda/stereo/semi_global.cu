// Semi-global aggregation of a whole volume. The ways take turns, which fixes the order of the
// sums.
#include "kernels_cuda/stereo/paths.cuh"

namespace percept::cuda {
namespace {

using dispatch::semi_global_stub;
using dispatch::SemiGlobalArgs;

template <class T>
struct Unguided {
  struct Mark {};
  __device__ Mark mark(int) const { return {}; }
  __device__ T jump(Mark, Mark) const { return p2; }

  T p2;
};

template <class T>
void aggregate(const SemiGlobalArgs& args, dispatch::Context& context) {
  const auto size = [&](int dim) { return static_cast<int>(args.costs.size[dim]); };
  for (const dispatch::Way& way : dispatch::kWays) {
    if (args.paths == 4 && way.dy != 0 && way.dx != 0) continue;
    Paths<T, Unguided<T>> paths{args.costs.at<T>(),
                                args.costs.size[0],
                                size(1),
                                size(2),
                                size(3),
                                static_cast<int>(args.costs.stride[2]),
                                static_cast<T>(args.p1),
                                {static_cast<T>(args.p2)}};
    paths.add(way, args.sums.at<T>());
    &way == dispatch::kWays ? follow<false>(context, paths) : follow<true>(context, paths);
  }
}

void semi_global(const SemiGlobalArgs& args, dispatch::Context& context) {
  if (args.costs.dtype == dispatch::DType::kInt32) return aggregate<std::int32_t>(args, context);
  if (args.costs.dtype == dispatch::DType::kFloat32) return aggregate<float>(args, context);
  aggregate<double>(args, context);
}

}  // namespace

PERCEPT_REGISTER_CUDA(semi_global_stub, semi_global);

}  // namespace percept::cuda
