// decode_centers.
#include "dispatch/stubs/lidar/decode.h"

#include <percept/lidar.h>

#include <cmath>

#include "aten_ext/bridge.h"
#include "aten_ext/checks.h"
#include "aten_ext/registration.h"

namespace percept {
namespace aten {
namespace {

using at::Tensor;
using Doubles = at::ArrayRef<double>;

std::tuple<Tensor, Tensor, Tensor> decode(const Tensor& heatmap, const Tensor& offset,
                                          const Tensor& height, const Tensor& dims,
                                          const Tensor& rotation, Doubles cell_size, Doubles origin,
                                          std::int64_t top_k,
                                          const std::optional<Tensor>& velocity) {
  const Checks check("decode_centers");
  const Named logits{"heatmap", heatmap};
  check.rank(logits, 4, "[B, classes, H, W]");
  check.floating(logits);
  const auto check_head = [&](Named head, int channels, const char* contents) {
    check.rank(head, 4, "[B, channels, H, W]");
    check.floating(head);
    check.same_device(head, logits);
    check.size_is(head, 1, channels, contents);
    check.same_size(head, logits, 0, "batch size");
    check.same_size(head, logits, 2, "height");
    check.same_size(head, logits, 3, "width");
  };
  check_head({"offset", offset}, 2, "the channels x and y");
  check_head({"height", height}, 1, "one channel");
  check_head({"dims", dims}, 3, "a channel for each side");
  check_head({"rotation", rotation}, 2, "the channels sine and cosine");
  const Tensor speeds = velocity.value_or(Tensor());
  if (speeds.defined()) check_head({"velocity", speeds}, 2, "the channels x and y");
  for (const auto& [name, pair] :
       {std::pair("cell_size", cell_size), std::pair("origin", origin)}) {
    check.that((pair.size() == 1 || pair.size() == 2) && std::isfinite(pair.front() + pair.back()),
               name, " must be a finite number or (x, y), got ", pair);
  }
  const int wanted = check.in_range("top_k", top_k, 0, dispatch::kMaxTopK);

  const auto options = heatmap.options().dtype(real_type(heatmap));
  const c10::SymInt batch = heatmap.sym_size(0);
  Tensor boxes = empty_result({batch, top_k, speeds.defined() ? 9 : 7}, options);
  Tensor scores = empty_result({batch, top_k}, options);
  Tensor labels = empty_result({batch, top_k}, options.dtype(at::kLong));
  if (heatmap.is_meta() || scores.numel() == 0) return {boxes, scores, labels};
  const std::int64_t candidates = heatmap.numel() / heatmap.size(0);
  check.that(candidates <= INT32_MAX,
             "heatmap must have under 2^31 classes times cells, got shape ", heatmap.sizes());
  check.that(top_k <= candidates, "top_k must be at most the heatmap's classes times cells (",
             candidates, "), got ", top_k);

  const Tensor dense = dense_as(at::kFloat, heatmap);
  run(dispatch::decode_stub, dense,
      {dense.const_data_ptr<float>(),
       dense.size(0),
       static_cast<int>(candidates),
       wanted,
       view_of<4>(heatmap),
       view_of<4>(offset),
       view_of<4>(height),
       view_of<4>(dims),
       view_of<4>(rotation),
       view_of<4>(speeds),
       {cell_size.front(), cell_size.back()},
       {origin.front(), origin.back()},
       view_of<1>(boxes.view(-1)),
       view_of<1>(scores.view(-1)),
       labels.mutable_data_ptr<std::int64_t>()});
  return {boxes, scores, labels};
}

TORCH_LIBRARY_FRAGMENT(percept, m) {
  Operator(
      m,
      "decode_centers(Tensor heatmap, Tensor offset, Tensor height, Tensor dims, Tensor rotation, "
      "*, float[2] cell_size, float[2] origin, int top_k=500, Tensor? velocity=None) -> "
      "(Tensor boxes, Tensor scores, Tensor labels)")
      .kernel<decode>()
      .no_gradient()
      .batch_first();
}

}  // namespace
}  // namespace aten

std::tuple<at::Tensor, at::Tensor, at::Tensor> decode_centers(
    const at::Tensor& heatmap, const at::Tensor& offset, const at::Tensor& height,
    const at::Tensor& dims, const at::Tensor& rotation, aten::Doubles cell_size,
    aten::Doubles origin, std::int64_t top_k, const std::optional<at::Tensor>& velocity) {
  static const auto op = aten::find_operator<decltype(decode_centers)>("percept::decode_centers");
  return op.call(heatmap, offset, height, dims, rotation, cell_size, origin, top_k, velocity);
}

}  // namespace percept
