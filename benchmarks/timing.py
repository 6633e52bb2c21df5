"""Clocks for the benchmarks."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path


def fastest(*jobs, rounds=5):
    """The least seconds of each job. They take turns, so that all meet the same noise."""
    found = [float("inf")] * len(jobs)
    for _ in range(rounds):
        for number, job in enumerate(jobs):
            start = time.perf_counter()
            job()
            found[number] = min(found[number], time.perf_counter() - start)
    return found


def python(*arguments):
    """Runs a new process, and returns its peak memory in MB."""
    child = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        sys.exit(f"{arguments} failed.")
    return usage.ru_maxrss / 1024


def command(*arguments):
    return python("-m", "cdeeponet", *arguments)


def megabytes(kind):
    """Of this process on Linux: now for VmRSS, and at most for VmHWM."""
    return int(re.search(rf"{kind}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def seconds(value):
    return f"{value:.2g} s" if value >= 0.1 else f"{1000 * value:.2g} ms"
