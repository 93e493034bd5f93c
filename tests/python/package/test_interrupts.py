"""Ctrl-C stops work that would go on for long."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from command import DIMGUARD, save_inputs, save_model

LOOP = """g (float[n] x, int64 turns) => (float[] y) { y = Loop(turns, , x)
    <body = b (int64 i, bool c, float[] s) => (bool d, float[] t) { d = Identity(c) t = Neg(s) }> }
"""

# One launch, of n * n sines.
PAIRS = """g (float[n] x) => (float[] y) <int64[1] one = {1}> {
    column = Unsqueeze(x, one) pairs = Sub(column, x) waves = Sin(pairs)
    y = ReduceSum<keepdims = 0>(waves, one) }
"""

START = """
import os, signal, threading, time
import numpy as np
import dimguard

signal.signal(signal.SIGINT, signal.default_int_handler)

def interrupted(work, signals=1):
    def send():
        for _ in range(signals):
            time.sleep(0.3)
            os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=send).start()
    try:
        work()
    except KeyboardInterrupt:
        return True
    return False

x = np.ones(3, np.float32)
"""


def output_of(program):
    environment = os.environ | {"PYTHONPATH": str(DIMGUARD.parent / "python")}
    line = [sys.executable, "-c", START + program]
    return subprocess.check_output(line, env=environment, text=True, timeout=120).split()


def test_a_loop_stops_and_the_model_stays_usable():
    save_model(LOOP)
    assert output_of("""
model = dimguard.load("model.onnx")
for _ in range(2):
    print(model.run([x, np.array(3)])[0][0], interrupted(lambda: model.run([x, np.array(2**62)])))
print(model.stats().compiles, interrupted(lambda: time.sleep(3600)))
""") == ["-1.0", "True", "-1.0", "True", "1", "True"]


@pytest.mark.parametrize("threads", [1, 2])
def test_one_long_kernel_stops(threads):
    save_model(PAIRS)
    assert output_of(f"""
model = dimguard.load("model.onnx", threads={threads})
print(interrupted(lambda: model.run([np.ones(250_000, np.float32)])))
print(model.run([x])[0].tolist() == [0, 0, 0], model.stats().calls)
""") == ["True", "True", "1"]


def test_a_handler_that_returns_lets_the_call_go_on_and_may_use_the_model():
    save_model(LOOP)
    assert output_of("""
def first(*_):
    print(model.run([x, np.array(2)])[0][0], model.stats().calls)
    signal.signal(signal.SIGINT, signal.default_int_handler)

model = dimguard.load("model.onnx")
model.prepare()
signal.signal(signal.SIGINT, first)
print(interrupted(lambda: model.run([x, np.array(2**62)]), signals=2))
""") == ["1.0", "1", "True"]


def test_a_stream_of_compiles_stops():
    save_model("g (float[n] x) => (float[] y) { s = Softmax(x) y = Sin(s) }")
    assert output_of("""
model = dimguard.load("model.onnx", policy="static", max_variants=10**6)
print(interrupted(lambda: model.replay([{"n": n} for n in range(1, 50_000)])))
print(model.run([x])[0].shape[0])
""") == ["True", "3"]


def test_the_command_ends_by_the_signal():
    inputs = save_inputs("in", x=np.ones(3, np.float32), turns=np.array(2**62))
    line = [DIMGUARD, "run", save_model(LOOP), inputs, "--out", "out"]
    with subprocess.Popen(
        line,
        env=os.environ | {"DIMGUARD_LOG": "recompiles"},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        assert b"compiled" in child.stderr.readline()
        child.send_signal(signal.SIGINT)
    assert child.returncode == -signal.SIGINT
