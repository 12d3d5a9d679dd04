"""The rows of lookup_correlation in the table of cases."""

TYPICAL = []
OTHERS = []
