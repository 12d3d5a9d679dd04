# percept_keep_registrars(<target> <anchor>)
#
# Makes the symbol <anchor> refer to every C++ and CUDA source that <target> has so far, so that a
# static link with -u <anchor> keeps their static registrars and needs no --whole-archive.

function(percept_keep_registrars target anchor)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.(C|c\\+\\+|cc|cpp|cxx|cu)$")
  set(declarations "")
  set(addresses "")
  foreach(source IN LISTS sources)
    string(MAKE_C_IDENTIFIER "${anchor}_${source}" symbol)
    set_property(SOURCE ${source} APPEND PROPERTY COMPILE_DEFINITIONS PERCEPT_ANCHOR=${symbol})
    set_property(SOURCE ${source} APPEND PROPERTY COMPILE_OPTIONS
      -include ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/anchor.h)
    string(APPEND declarations "extern const char ${symbol};\n")
    string(APPEND addresses "    &${symbol},\n")
  endforeach()
  set(file ${CMAKE_CURRENT_BINARY_DIR}/${anchor}.cpp)
  file(CONFIGURE OUTPUT ${file} @ONLY CONTENT [[
extern "C" {
@declarations@
__attribute__((used, visibility("default"))) const void* @anchor@[] = {
@addresses@};
}
]])
  target_sources(${target} PRIVATE ${file})
endfunction()
