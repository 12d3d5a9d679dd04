// Every stub is defined here, in code compiled for the baseline CPU.
#include "dispatch/stubs/cost_volume/lookup.h"

namespace percept::dispatch {

PERCEPT_DEFINE_STUB(lookup_stub);

}  // namespace percept::dispatch
