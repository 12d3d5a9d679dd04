# The relocatable C++ package, as the component "cpp". Each export file is loaded only where what
# it depends on has been found. No name extends another with a dash: that would be loaded with it.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/percept)

function(percept_export file)
  install(TARGETS ${ARGN} EXPORT ${file} COMPONENT cpp
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT ${file} NAMESPACE percept:: DESTINATION ${package_folder} COMPONENT cpp)
endfunction()

percept_export(percept-dispatch percept_dispatch_archive)
install(FILES ${PERCEPT_DISPATCH_HEADERS}
  DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/percept/dispatch COMPONENT cpp)
percept_export(percept-ops percept_ops percept_ops_archive)
install(DIRECTORY ops/include/percept DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} COMPONENT cpp)
if(PERCEPT_HAS_CUDA)
  percept_export(percept-gpu-ops percept_ops_cuda percept_ops_cuda_archive)
endif()
if(PERCEPT_TORCH)
  list(TRANSFORM PERCEPT_FAMILIES REPLACE ".+" "percept_\\0_static" OUTPUT_VARIABLE families)
  percept_export(percept-operators percept percept_kernels percept_static ${families})
  install(DIRECTORY aten_ext/include/percept DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} COMPONENT cpp)
  if(PERCEPT_HAS_CUDA)
    percept_export(percept-cuda percept_cuda)
    list(TRANSFORM families REPLACE "_static$" "_cuda_static")
    percept_export(percept-static-cuda percept_cuda_static ${families})
  endif()
endif()

configure_file(cmake/percept-config.cmake.in percept-config.cmake @ONLY)
# Every release keeps what the earlier ones offered.
write_basic_package_version_file(percept-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES
  ${PROJECT_BINARY_DIR}/percept-config.cmake ${PROJECT_BINARY_DIR}/percept-config-version.cmake
  cmake/CpuKernels.cmake cmake/Registrars.cmake cmake/anchor.h cmake/Torch.cmake
  DESTINATION ${package_folder} COMPONENT cpp)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT cpp)
