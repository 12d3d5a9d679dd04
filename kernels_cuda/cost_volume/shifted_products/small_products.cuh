#pragma once

#include "dispatch/stubs/cost_volume/shifted_products.h"

namespace percept::cuda {

// Returns false, having done nothing, unless the maps are tiny and have many channels.
bool try_small_products(const dispatch::ShiftedProductsArgs& args, dispatch::Context& context);

}  // namespace percept::cuda
