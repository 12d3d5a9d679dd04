// Every stub is defined here, in code compiled for the baseline CPU.
#include "dispatch/stubs/cost_volume/concat.h"
#include "dispatch/stubs/cost_volume/lookup.h"
#include "dispatch/stubs/cost_volume/shifted_products.h"

namespace percept::dispatch {

PERCEPT_DEFINE_STUB(concat_stub);
PERCEPT_DEFINE_STUB(concat_backward_stub);
PERCEPT_DEFINE_STUB(lookup_stub);
PERCEPT_DEFINE_STUB(lookup_backward_stub);
PERCEPT_DEFINE_STUB(lookup_position_grad_stub);
PERCEPT_DEFINE_STUB(shifted_products_stub);
PERCEPT_DEFINE_STUB(shifted_products_backward_stub);

}  // namespace percept::dispatch
