"""The default number of threads, and the cores that they get."""

import json
import os
import subprocess
import sys

import pytest
from command import DIMGUARD, save_model

CORES = sorted(os.sched_getaffinity(0))

pytestmark = pytest.mark.skipif(len(CORES) < 2, reason="one core needs no workers")

PROGRAM = """
import ctypes, json, os, threading, time
import numpy as np
import dimguard

def call():
    dimguard.load("model.onnx").run([np.ones(1 << 22, np.float32)])

def on_one_core(action):
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    action()

others = set(os.listdir("/proc/self/task"))
{setting}
time.sleep(0.2)  # A worker narrows its affinity for a moment as it goes idle.
workers = set(os.listdir("/proc/self/task")) - others
print(json.dumps([sorted(os.sched_getaffinity(int(each))) for each in [*workers, 0]]))
"""


def affinities(setting, cores=2, **variables):
    """Of each worker and then of the main thread, in a process that starts on that many cores."""
    save_model("g (float[n] x) => (float[n] y) { y = Sin(x) }")
    variables |= {"PYTHONPATH": str(DIMGUARD.parent / "python"), "OPENBLAS_NUM_THREADS": "1"}
    pinned = ["taskset", "-c", ",".join(map(str, CORES[:cores]))]
    line = [*pinned, sys.executable, "-c", PROGRAM.format(setting=setting)]
    return json.loads(subprocess.check_output(line, env=os.environ | variables, timeout=300))


def test_there_is_a_thread_for_each_core_of_the_process():
    assert affinities("call()") == [CORES[:2], CORES[:2]]
    assert affinities("call()", cores=1) == [CORES[:1]]


def test_a_later_model_follows_a_new_affinity():
    assert affinities("dimguard.load('model.onnx'); on_one_core(call)") == [CORES[:1]]


def test_a_pinned_caller_does_not_pin_the_workers():
    setting = "t = threading.Thread(target=on_one_core, args=[call]); t.start(); t.join()"
    assert affinities(setting) == [CORES[:2], CORES[:2]]


@pytest.mark.parametrize("variable", ["OMP_PROC_BIND=true", "OMP_PLACES=threads"])
def test_openmp_pins_the_main_thread_and_not_the_process(variable):
    """Importing PyTorch loads that library."""
    setting, variables = "ctypes.CDLL('libgomp.so.1'); call()", dict([variable.split("=")])
    assert affinities(setting, **variables) == [CORES[:2], CORES[:1]]
    assert affinities(setting, cores=1, **variables) == [CORES[:1]]
