// The C++ interface of torch-percept. docs/operators.md defines each operator.
#pragma once

#include <percept/contour.h>      // IWYU pragma: export
#include <percept/cost_volume.h>  // IWYU pragma: export
#include <percept/deformable.h>   // IWYU pragma: export
#include <percept/lidar.h>        // IWYU pragma: export
#include <percept/norm.h>         // IWYU pragma: export
#include <percept/rig.h>          // IWYU pragma: export
#include <percept/runtime.h>      // IWYU pragma: export
#include <percept/sampling.h>     // IWYU pragma: export
#include <percept/stereo.h>       // IWYU pragma: export
#include <percept/warp.h>         // IWYU pragma: export
