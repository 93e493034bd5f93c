"""The examples in C print what the manual says of them."""

import re
import subprocess

from command import DIMGUARD


def output_of(example):
    return subprocess.check_output(DIMGUARD.parent / example, text=True)


def test_fake_mode_follows_a_symbolic_batch_on_a_gpu():
    assert output_of("fake_mode") == (
        "the output is bfloat16[batch, 50000] on cuda:0\nits infinities number u0\n"
    )


def test_inference_mode_updates_a_cache_with_one_compile():
    assert output_of("inference_mode") == (
        "the mean is 3.5 after 8 writes and 1 compile\nchanging it now: needs_inference_mode\n"
    )


def test_the_loss_falls_with_one_compile():
    printed = output_of("training")
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", printed)]
    assert len(set(re.findall(r"batch +(\d+)", printed))) > 3
    assert losses[-1] < losses[0] / 50
    assert printed.endswith("\n1 compile\n")


def test_views_shows_strides_on_real_and_symbolic_sizes():
    assert output_of("views") == (
        "x[::2, -1]: 2 (stride 8), a view\n"
        "x.diagonal(): 3 (stride 5), a view\n"
        "x.t().flatten(): 12 (stride 1), a copy\n"
        "x[is_odd]: 6 (stride 1), a copy\n"
        "sums: 60 and 28\n"
        "x[::2, -1] of [n, 4]: (n + 1) // 2 (stride 8), a view\n"
    )


def test_the_demo_recompiles_then_finds_the_limit_and_then_compiles_once():
    _, undeclared, too_long, fixed = re.split(r"^== ", output_of("transformer"), flags=re.M)
    assert "because length == 9 is false at length=11" in undeclared
    assert "counterexample  batch=1, length=129" in too_long
    assert "--dim batch=1:8 --dim length=1:128" in too_long
    assert re.findall(r"variant (\d), within", fixed) == ["0"] * 4
    assert max(map(float, re.findall(r"within (\S+) of eager", undeclared + fixed))) < 1e-4
