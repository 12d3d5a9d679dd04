from bench.case import Case

CASES: list[Case] = []
