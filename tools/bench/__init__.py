"""The benchmark. An operator joins it with a `Case` in its family's table, a model with a `Job`."""
