"""The rows of sample_patches, warp and splat in the table of cases."""

TYPICAL = []
OTHERS = []
