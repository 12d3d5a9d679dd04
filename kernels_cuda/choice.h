// Choosing among the kernels that can serve a call, so that the choice can be seen and overruled.
//
//   PERCEPT_CUDA_KERNEL=name,name   runs these kernels wherever they can serve the call
//   PERCEPT_CUDA_PRINT=1            prints each choice to stderr
//
// Both are read once, at the first choice.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>

#include "dispatch/view.h"

namespace percept::cuda {

enum class Kernel : std::uint8_t {
  kSortedTiles,
  kRectangularTiles,
  kLookupWarpgroups,
  kLookupGroups,
  kLookupNarrow,
  kLookupWide,
  kLookupSpans,
  kLookupBackwardRows,
  kLookupBackwardKept,
  kLookupBackwardRegion,
  kLookupBackwardSpans,
  kSmallProducts,
  kNearProducts,
  kBandProducts,
  kQuadProducts,
  kRowGather,
  kNearGather,
  kBandGather,
  kQuadGather,
  kBatchNormPlanes,
  kBatchNormColumns,
  kCount,
};

// In the same order.
inline constexpr std::string_view kKernelNames[] = {
    "lookup_tiles.sorted",
    "lookup_tiles.rectangles",
    "lookup.warpgroups",
    "lookup.groups",
    "lookup.narrow",
    "lookup.wide",
    "lookup.spans",
    "lookup_backward.rows",
    "lookup_backward.kept",
    "lookup_backward.region",
    "lookup_backward.spans",
    "shifted_products.small",
    "shifted_products.near",
    "shifted_products.band",
    "shifted_products.quads",
    "shifted_products_backward.row",
    "shifted_products_backward.near",
    "shifted_products_backward.band",
    "shifted_products_backward.quads",
    "batch_norm.planes",
    "batch_norm.columns",
};
static_assert(std::size(kKernelNames) == static_cast<std::size_t>(Kernel::kCount));

struct Candidate {
  Kernel kernel;
  bool can_serve = true;  // it gives the right result
  bool suits = true;      // it is faster than the candidates after it
};

// The first candidate that can serve and is forced, or else the first that can serve and suits.
// `dtype` and `shape` describe the call in print. Throws std::invalid_argument if
// PERCEPT_CUDA_KERNEL holds an unknown name.
Kernel choose(dispatch::DType dtype, std::span<const std::int64_t> shape,
              std::initializer_list<Candidate> candidates);

// Takes the place of PERCEPT_CUDA_KERNEL on this thread, for as long as it lives.
class ForcedKernels {
 public:
  explicit ForcedKernels(std::string_view names);
  ~ForcedKernels();
  ForcedKernels(const ForcedKernels&) = delete;
  ForcedKernels& operator=(const ForcedKernels&) = delete;

  // How often one of them has been chosen.
  int served() const { return served_; }

 private:
  friend Kernel choose(dispatch::DType, std::span<const std::int64_t>,
                       std::initializer_list<Candidate>);

  unsigned kernels_;  // a bit for each
  ForcedKernels* outer_;
  int served_ = 0;
};

}  // namespace percept::cuda
