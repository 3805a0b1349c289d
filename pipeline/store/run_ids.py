"""Names that sort by start time: the UTC second, then microseconds and random digits."""

import re
import secrets
from datetime import UTC, datetime, timedelta

RUN_ID = re.compile(r"(?P<second>\d{8}T\d{6})Z-(?P<microsecond>\d{6})[0-9a-f]{6}")


def new_run_id(after: str | None = None) -> str:
    """Sorts after the given id even if this machine's clock is behind."""
    time = datetime.now(UTC)
    if earlier := RUN_ID.fullmatch(after or ""):
        started = datetime.fromisoformat(f"{earlier['second']}.{earlier['microsecond']}Z")
        time = max(time, started + timedelta(microseconds=1))
    return f"{time:%Y%m%dT%H%M%SZ-%f}{secrets.token_hex(3)}"
