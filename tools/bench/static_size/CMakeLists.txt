# The target static_size prints how much a stripped program grows by what it calls.
add_link_options(-s LINKER:--gc-sections LINKER:--as-needed)
set(rows "")
set(programs "")

# `limit` is in KB, for GCC 12 and compute capability 9.0.
# The program calls main.cpp's functions of these names.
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
measure(voxelize "voxelize, percept::ops" 108 percept::ops voxelize)
measure(lidar "The lidar stages, percept::ops" 551 percept::ops ${lidar})
measure(correlation "correlation forward, percept::ops" 665 percept::ops correlation)
measure(stereo "stereo_match, percept::ops" 538 percept::ops stereo_match)
measure(voxelize_cuda "voxelize, percept::ops_cuda" 1330 percept::ops_cuda voxelize)
measure(correlation_cuda "correlation forward, percept::ops_cuda" 3284 percept::ops_cuda correlation)
foreach(row lidar_static=1053 cost_volume_static=3883 sampling_static=2843 stereo_static=937
    norm_static=2658 contour_static=819 static=11569 lidar_cuda_static=2996 cuda_static=30345)
  string(REGEX MATCH "(.+)=(.+)" _ ${row})
  measure(${CMAKE_MATCH_1} percept::${CMAKE_MATCH_1} ${CMAKE_MATCH_2} percept::${CMAKE_MATCH_1})
endforeach()

add_custom_target(static_size
  COMMAND ${CMAKE_COMMAND} "-DROWS=${rows}" -P ${CMAKE_CURRENT_SOURCE_DIR}/report.cmake VERBATIM)
add_dependencies(static_size ${programs})
