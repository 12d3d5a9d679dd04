// Every stub is defined here, in code compiled for the baseline CPU.
#include "dispatch/stubs/contour/affinity.h"
#include "dispatch/stubs/contour/block_products.h"
#include "dispatch/stubs/contour/cells.h"
#include "dispatch/stubs/contour/filter_bank.h"
#include "dispatch/stubs/contour/half_disc.h"
#include "dispatch/stubs/contour/kmeans.h"
#include "dispatch/stubs/contour/parabola.h"
#include "dispatch/stubs/contour/skeleton.h"
#include "dispatch/stubs/contour/suppression.h"
#include "dispatch/stubs/cost_volume/concat.h"
#include "dispatch/stubs/cost_volume/lookup.h"
#include "dispatch/stubs/cost_volume/shifted_products.h"
#include "dispatch/stubs/lidar/boxes.h"
#include "dispatch/stubs/lidar/decode.h"
#include "dispatch/stubs/lidar/pillars.h"
#include "dispatch/stubs/lidar/voxelize.h"
#include "dispatch/stubs/norm/batch_norm.h"

namespace percept::dispatch {

PERCEPT_DEFINE_STUB(concat_stub);
PERCEPT_DEFINE_STUB(concat_backward_stub);
PERCEPT_DEFINE_STUB(lookup_stub);
PERCEPT_DEFINE_STUB(lookup_backward_stub);
PERCEPT_DEFINE_STUB(lookup_position_grad_stub);
PERCEPT_DEFINE_STUB(shifted_products_stub);
PERCEPT_DEFINE_STUB(shifted_products_backward_stub);

PERCEPT_DEFINE_STUB(batch_norm_stub);
PERCEPT_DEFINE_STUB(batch_norm_backward_stub);

PERCEPT_DEFINE_STUB(affinity_stub);
PERCEPT_DEFINE_STUB(cells_stub);
PERCEPT_DEFINE_STUB(combine_stub);
PERCEPT_DEFINE_STUB(filter_bank_stub);
PERCEPT_DEFINE_STUB(gram_stub);
PERCEPT_DEFINE_STUB(half_disc_stub);
PERCEPT_DEFINE_STUB(kmeans_stub);
PERCEPT_DEFINE_STUB(parabola_stub);
PERCEPT_DEFINE_STUB(skeleton_stub);
PERCEPT_DEFINE_STUB(sparse_product_stub);
PERCEPT_DEFINE_STUB(stencil_product_stub);
PERCEPT_DEFINE_STUB(suppression_stub);

PERCEPT_DEFINE_STUB(box_iou_stub);
PERCEPT_DEFINE_STUB(decode_stub);
PERCEPT_DEFINE_STUB(nms_stub);
PERCEPT_DEFINE_STUB(pillar_features_stub);
PERCEPT_DEFINE_STUB(scatter_stub);
PERCEPT_DEFINE_STUB(voxelize_stub);

}  // namespace percept::dispatch
