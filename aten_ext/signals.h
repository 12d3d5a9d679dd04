// Ctrl-C during a long operator.
#pragma once

namespace percept::aten {

// Now and then, lets Python run the handlers of the signals that have arrived. What they raise
// comes out here. Does nothing without the Python package, or off the main thread.
void run_signal_handlers();

}  // namespace percept::aten
