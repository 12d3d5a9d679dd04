# The target static_size prints how much a stripped program grows by what it calls.
add_link_options(-s LINKER:--gc-sections LINKER:--as-needed)
set(rows "")
set(programs "")

# `limit` is in KB, or 0. The program calls main.cpp's functions of these names.
function(measure name title limit library)
  if(NOT TARGET ${library})
    return()
  endif()
  list(JOIN ARGN ", " calls)
  add_executable(size_${name} main.cpp)
  target_compile_options(size_${name} PRIVATE "-DCALLS=${calls}")
  target_link_libraries(size_${name} PRIVATE ${library})
  set(rows ${rows} "${title}|${limit}|$<TARGET_FILE:size_${name}>" PARENT_SCOPE)
  set(programs ${programs} size_${name} PARENT_SCOPE)
endfunction()

set(lidar voxelize pillar_features scatter_pillars decode_centers box_iou_bev nms_bev nms_circle)
measure(empty "Nothing" 0 percept::ops)
measure(voxelize "voxelize, percept::ops" 100 percept::ops voxelize)
measure(lidar "The lidar stages, percept::ops" 400 percept::ops ${lidar})
measure(correlation "correlation forward, percept::ops" 600 percept::ops correlation)
measure(stereo "stereo_match, percept::ops" 0 percept::ops stereo_match)
measure(voxelize_cuda "voxelize, percept::ops_cuda" 0 percept::ops_cuda voxelize)
measure(correlation_cuda "correlation forward, percept::ops_cuda" 0 percept::ops_cuda correlation)
measure(lidar_static "percept::lidar_static" 900 percept::lidar_static)
foreach(name cost_volume_static sampling_static stereo_static norm_static contour_static static lidar_cuda_static cuda_static)
  measure(${name} percept::${name} 0 percept::${name})
endforeach()

add_custom_target(static_size
  COMMAND ${CMAKE_COMMAND} "-DROWS=${rows}" -P ${CMAKE_CURRENT_SOURCE_DIR}/report.cmake VERBATIM)
add_dependencies(static_size ${programs})
