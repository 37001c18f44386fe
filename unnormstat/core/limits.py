"""Limits on the options that say how much work to do. They are meant to catch slips of the pen."""

from typing import Any

from unnormstat.core.errors import check_count

#: The largest value of each option.
MOST = {
    "n": 10**8,
    "n_noise": 10**8,
    "burnin": 10**8,
    "thin": 10**7,
    "draws": 10**7,
    "sweeps": 10**6,
    "replicates": 10**6,
    "permutations": 10**6,
    "m": 10**5,
    "n_jobs": 4096,
}
MAX_BYTES = 16 * 10**9
#: Over all the draws of one call.
MAX_SWEEPS = 10**10


def check_amount(option: str, value: Any, least: int = 1, *, bytes_each: float = 0.0) -> None:
    """Refuse all but a whole number within the option's limit, whose results fit in memory."""
    check_count(option, value, least)
    check_limit(option, value)
    needed = float(value) * bytes_each
    if needed > MAX_BYTES:
        raise ValueError(
            f"{option}={value:,} would take about {needed / 1e9:,.0f} GB of memory, and "
            f"the limit is {MAX_BYTES // 10**9} GB. Here {option} can be at most "
            f"{int(MAX_BYTES / bytes_each):,}."
        )


def check_cells(what: str, cells: float) -> None:
    """Refuse a table of numbers that, with one copy, would not fit in memory."""
    if (needed := 16 * cells) > MAX_BYTES:
        raise ValueError(
            f"{what} would take about {needed / 1e9:,.0f} GB of memory, and the limit is "
            f"{MAX_BYTES // 10**9} GB."
        )


def check_limit(option: str, value: float) -> None:
    if value > MOST[option]:
        raise ValueError(f"{option}={value:,} is too large: the limit is {MOST[option]:,}.")


def check_thinning(n: int, thin: int) -> None:
    check_amount("thin", thin)
    if int(n) * int(thin) > MAX_SWEEPS:
        raise ValueError(
            f"n × thin comes to {int(n) * int(thin):,} sweeps, and the limit is {MAX_SWEEPS:,}."
        )
