"""The cores and memory that this machine or container offers, and the memory that this process is using."""

import ctypes
import mmap
import os
import resource
import sys
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

CGROUPS = Path("/sys/fs/cgroup")
PROCESS = Path("/proc/self")


def usable_memory() -> int:
    """The machine's memory, or the lowest limit on this process's cgroup and those above it."""
    limits, groups = [os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE], {Path()}
    with suppress(OSError):
        for line in (PROCESS / "cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if controllers in ("", "memory"):
                groups |= {Path(name.lstrip("/")), *Path(name.lstrip("/")).parents}
    for group in groups:
        for file in (CGROUPS / group / "memory.max", CGROUPS / "memory" / group / "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):  # No such cgroup, or its limit is "max".
                limits.append(int(file.read_text()))
    return min(limits)


def resident_bytes() -> int:
    try:
        return int((PROCESS / "statm").read_text().split()[1]) * mmap.PAGESIZE
    except OSError:
        return peak_memory_bytes()


def peak_memory_bytes() -> int:
    try:  # Linux's getrusage would count the process that started this one too.
        return int((PROCESS / "status").read_text().partition("VmHWM:")[2].split()[0]) * 1024
    except (OSError, IndexError):
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def return_freed_memory() -> None:
    """Allocators keep what was freed for later use, and it counts as resident until they hand it back."""
    pa.default_memory_pool().release_unused()
    with suppress(AttributeError):  # Only glibc has this.
        ctypes.CDLL(None).malloc_trim(0)


def usable_cores() -> int:
    """The cores that this process may use, within its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = map(int, " ".join((CGROUPS / name).read_text() for name in files).split())
        except (OSError, ValueError):  # No such cgroup, or its quota is "max".
            continue
        if quota > 0:
            return min(cores, -(-quota // period))
    return cores
