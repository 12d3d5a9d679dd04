// The kernels of the shifted products.
#pragma once

#include "dispatch/stubs/cost_volume/shifted_products.h"
#include "kernels_cuda/tensor_core.cuh"

namespace percept::cuda {

// Each returns false, having done nothing, where another kernel does better.
bool try_band_products(const dispatch::ShiftedProductsArgs& args, dispatch::Context& context);
bool try_band_gather(const dispatch::ShiftedProductsBackwardArgs& args, dispatch::Context& context);
bool try_row_gather(const dispatch::ShiftedProductsBackwardArgs& args, dispatch::Context& context);
bool try_small_products(const dispatch::ShiftedProductsArgs& args, dispatch::Context& context);

inline bool suits_bands(const dispatch::View<4>& map, const dispatch::Shifts& shifts,
                        const dispatch::Context& context) {
  constexpr int kFewestChannels = 16;  // one step of half precision
  constexpr int kWidestStep = 8;       // beyond it, too little of a matrix lies on the band
  return map.size[1] >= kFewestChannels && shifts.x.step <= kWidestStep &&
         has_tensor_cores(context, map.dtype);
}

}  // namespace percept::cuda
