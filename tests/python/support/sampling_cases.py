"""The rows of lookup_volume and convex_upsample in the table of cases."""

TYPICAL = []
OTHERS = []
