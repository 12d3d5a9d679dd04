# Most of the time that a file here takes to compile or lint goes to ATen's headers, so a family's
# files are compiled as one. Their private names must differ.
function(percept_join_sources name)
  list(TRANSFORM ARGN REPLACE ".+" "#include \"aten_ext/\\0\"\n")
  string(JOIN "" includes ${ARGN})
  file(CONFIGURE OUTPUT ${name}_family.cpp CONTENT "${includes}")
endfunction()

function(percept_compile_against target torch)
  target_include_directories(${target} PRIVATE include shims)
  target_link_libraries(${target} PRIVATE percept_headers ${torch})
  # The second makes ATen's headers declare only the operators that are included by name.
  target_compile_definitions(${target} PRIVATE
    PERCEPT_VERSION="${PROJECT_VERSION}" AT_PER_OPERATOR_HEADERS)
  target_compile_options(${target} PRIVATE
    $<$<NOT:$<CONFIG:Debug>>:-O2> -ffunction-sections -fdata-sections)
endfunction()

function(percept_add_family name)
  set(objects percept_aten_${name})
  add_library(${objects} OBJECT ${name}_family.cpp ${ARGN})
  percept_compile_against(${objects} percept::torch)
  percept_keep_registrars(${objects} percept_${name}_anchor)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
# Every static link has the core, so all but the work of each call is compiled for size.
set(each_call autograd.cpp bridge.cpp call.cpp checks.cpp)
list(REMOVE_ITEM sources ${each_call})
percept_join_sources(core ${each_call})
percept_join_sources(seldom ${sources})
percept_add_family(core seldom_family.cpp)
set_property(SOURCE seldom_family.cpp APPEND PROPERTY COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-Os>)

set(families contour cost_volume layers lidar norm sampling stereo)
set(declarations "")
set(addresses "")
foreach(family IN LISTS families)
  percept_glob(sources ${family}/*.cpp)
  percept_join_sources(${family} ${sources})
  percept_add_family(${family})
  string(APPEND declarations "extern const void* percept_${family}_anchor[];\n")
  string(APPEND addresses "    percept_${family}_anchor,\n")
endforeach()
set(PERCEPT_FAMILIES ${families} PARENT_SCOPE)

# Keeps every family, and each of those keeps the core.
file(CONFIGURE OUTPUT anchor.cpp @ONLY CONTENT [[
extern "C" {
@declarations@
__attribute__((used, visibility("default"))) const void* percept_anchor[] = {
@addresses@};
}
]])
add_library(percept_aten_anchor OBJECT anchor.cpp)

# The same binding for each further version of torch that a wheel is to serve.
list(TRANSFORM families APPEND _family.cpp OUTPUT_VARIABLE sources)
string(REPLACE ":" ";" roots "${PERCEPT_MORE_TORCH_ROOTS}")
set(versions "")
foreach(root IN LISTS roots)
  percept_read_torch_version(version ${root})
  percept_import_torch(percept::torch_${version} ${root})
  add_library(percept_${version} SHARED core_family.cpp seldom_family.cpp ${sources})
  percept_compile_against(percept_${version} percept::torch_${version})
  list(APPEND versions ${version})
endforeach()
set(PERCEPT_MORE_TORCH_VERSIONS ${versions} PARENT_SCOPE)
