#include "kernel.h"

static void count(const CountArgs& args, percept::dispatch::Context&) { *args.target = args.value; }

PERCEPT_REGISTER_CPU(count_stub, count);
