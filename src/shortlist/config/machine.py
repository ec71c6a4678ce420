"""The processors and memory that this process may use, within any limits of its container."""

from functools import cache
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")


@cache
def usable_cpus() -> int:
    """Under both the affinity mask and a cgroup's quota."""
    from joblib import cpu_count

    return int(cpu_count())


def usable_memory(cgroup: Path = _CGROUP) -> int:
    """In bytes: the machine's, or the limit of a cgroup of version 2 or 1 if that is less."""
    import psutil

    files = (cgroup / "memory.max", cgroup / "memory" / "memory.limit_in_bytes")
    written = [file.read_text().strip() for file in files if file.exists()]
    return min([psutil.virtual_memory().total, *(int(limit) for limit in written if limit != "max")])
