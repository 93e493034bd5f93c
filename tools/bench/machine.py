"""Names the processor, and measures its peak FMA rate and memory bandwidth."""

import ctypes
import os
import platform
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
from command import DIMGUARD

ROUNDS = 20_000_000
BYTES = 1 << 29
TRIES = 3


def processor_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


@cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(DIMGUARD.absolute().parent / "bench" / "libbench_machine.so"))
    loaded.multiply_add.restype = ctypes.c_int64
    return loaded


def best_rate(threads: int, work: Callable[[int], int]) -> float:
    """Runs `work` on that many threads at once. Returns the best total of its results a second."""
    cores = sorted(os.sched_getaffinity(0))

    def on_own_core(thread: int) -> int:
        os.sched_setaffinity(0, {cores[thread % len(cores)]})
        return work(thread)

    rates = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(TRIES):
            start = time.perf_counter()
            amount = sum(pool.map(on_own_core, range(threads)))
            rates.append(amount / (time.perf_counter() - start))
    return max(rates)


def peak_flops(threads: int) -> float:
    multiply_add = library().multiply_add
    return best_rate(
        threads, lambda _: multiply_add(ctypes.c_int64(ROUNDS), ctypes.byref(ctypes.c_float(0.5)))
    )


def bandwidth(threads: int) -> float:
    """In bytes a second."""
    parts = np.array_split(np.ones(BYTES // 4, np.float32), threads)
    read_memory = library().read_memory

    def read(thread: int) -> int:
        part = parts[thread]
        address = ctypes.c_void_p(part.ctypes.data)
        read_memory(address, ctypes.c_int64(part.size), ctypes.byref(ctypes.c_float()))
        return part.nbytes

    return best_rate(threads, read)
