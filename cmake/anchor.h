// A static link drops an object file that nothing refers to, and its registrars with it.
// percept_keep_registrars() in CMake prepends this header to such files and refers to the symbol.
#pragma once

extern "C" {
extern const char PERCEPT_ANCHOR;
const char PERCEPT_ANCHOR = 0;  // NOLINT(misc-definitions-in-headers): one name per source file
}
