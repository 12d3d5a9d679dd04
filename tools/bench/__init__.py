"""The benchmark. An operator joins it with one `Case` in its family's table."""
