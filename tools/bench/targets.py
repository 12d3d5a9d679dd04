"""Speed targets, as functions of a measured row."""

from collections.abc import Sequence

from bench.case import OURS, Row, Target, Verdict


def only(target: Target, **fields: str) -> Target:
    """Restricts a target to rows with these fields: `only(target, dtype="float16")`."""
    return lambda row, earlier: (
        target(row, earlier) if all(getattr(row, k) == v for k, v in fields.items()) else None
    )


def microseconds(direction: str = "forward", **limits: float) -> Target:
    """At most this long, by type: `microseconds(float32=300, float16=150)`."""

    def judge(row: Row, _: Sequence[Row]) -> Verdict | None:
        if row.dtype not in limits:
            return None
        measured, limit = row.seconds[OURS] * 1e6, limits[row.dtype]
        return Verdict(f"at most {limit:g} µs", f"{measured:.0f} µs", measured <= limit)

    return only(judge, direction=direction)


def faster(factor: float, than: str | None = None) -> Target:
    """At least `factor` times as fast as one kind of contender, or as the best alternative."""

    def judge(row: Row, _: Sequence[Row]) -> Verdict | None:
        if (ratio := row.gain(than)) is None:
            return None
        return Verdict(
            f"{factor:g}x {than or 'the fastest peer'}", f"{ratio:.2f}x", ratio >= factor
        )

    return judge


def share_of_matmul(share: float) -> Target:
    """At least this share of the run's matrix-product rate."""
    return lambda row, _: Verdict(
        f"{share:.0%} of sgemm", f"{row.arithmetic_share:.0%}", row.arithmetic_share >= share
    )


def near_floor(factor: float) -> Target:
    """At most `factor` times the row's floor."""

    def judge(row: Row, _: Sequence[Row]) -> Verdict:
        ratio = row.seconds[OURS] / row.floor_seconds
        return Verdict(f"at most {factor:g}x the floor", f"{ratio:.2f}x", ratio <= factor)

    return judge


def near(factor: float, yardstick: str) -> Target:
    """At most `factor` times a peer, or the case's COPY or ZEROS."""

    def judge(row: Row, _: Sequence[Row]) -> Verdict | None:
        if yardstick not in row.seconds:
            return None
        ratio = row.seconds[OURS] / row.seconds[yardstick]
        return Verdict(f"at most {factor:g}x {yardstick}", f"{ratio:.2f}x", ratio <= factor)

    return judge


def less_memory(factor: float, than: str) -> Target:
    """At most one `factor`-th of a contender's peak memory."""

    def judge(row: Row, _: Sequence[Row]) -> Verdict | None:
        if than not in row.peak_bytes:
            return None
        ours, theirs = row.peak_bytes[OURS], row.peak_bytes[than]
        measured = f"{ours / 1e6:.0f} of {theirs / 1e6:.0f} MB"
        return Verdict(f"1/{factor:g} of the memory of {than}", measured, factor * ours <= theirs)

    return judge


def most_memory(limit: float) -> Target:
    """At most this many bytes."""
    return lambda row, _: Verdict(
        f"at most {limit / 1e9:.2g} GB",
        f"{row.peak_bytes[OURS] / 1e9:.2g} GB",
        row.peak_bytes[OURS] <= limit,
    )


def within(
    factor: float, case: str | None = None, direction: str | None = None, dtype: str | None = None
) -> Target:
    """At most `factor` times our time in an earlier row, of another case, direction or type."""

    def judge(row: Row, earlier: Sequence[Row]) -> Verdict | None:
        wanted = (case or row.case, row.device, dtype or row.dtype, direction or row.direction)
        for other in earlier:
            if (other.case, other.device, other.dtype, other.direction) == wanted:
                ratio = row.seconds[OURS] / other.seconds[OURS]
                target = f"at most {factor:.2g}x {case or direction or dtype}"
                return Verdict(target, f"{ratio:.2f}x", ratio <= factor)
        return None

    return judge
