// A kernel that does next to nothing, so that its caller's cost shows.
#pragma once

#include <percept/dispatch/stub.h>

struct CountArgs {
  std::int64_t* target;
  std::int64_t value;
};

PERCEPT_DECLARE_STUB(count_stub, CountArgs);
