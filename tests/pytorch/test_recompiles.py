"""Finding a recompile: `guards()` and `replay()`."""

import re

import pytest
import torch
from compare import bounded

import dimguard
from dimguard.torch import compile


def truncate(x, mask):
    h = x * mask
    if x.size(1) > 48:
        h = h[:, :48]
    return h.reshape(len(x), -1).sum(1)


BRANCH = f"{__file__}:{truncate.__code__.co_firstlineno + 2}"


def called(function, sizes, **options):
    fast = compile(function, **options)
    for size in sizes:
        fast(torch.ones(size), torch.ones(size))
    return fast


def causes_of(fast):
    return [(each["what"], each["compiles"]) for each in fast.guards()["causes"]]


def test_every_variant_is_shown_with_its_cause():
    settings = {"offset": 1}

    def function(x, temperature, flag=False):
        return x / temperature + settings["offset"] + flag

    fast, x = compile(function), torch.ones(3)
    for temperature in (1.0, 0.5, 0.25):
        fast(x, temperature)
    fast(x.double(), 0.25)
    fast(x, 0.25, flag=True)
    with torch.enable_grad():
        fast(x, 0.25)
    settings["offset"] = 2
    fast(x, 0.25)
    report = fast.guards()
    assert [each["id"] for each in report["variants"]] == list(range(fast.stats().variants))
    assert [each["cause"] for each in report["variants"]] == [
        "the first call",
        "the float `temperature` changes (1.0 and then 0.5)",
        "the float `temperature` changes (0.5 and then 0.25)",
        "the dtype of `x` changes (torch.float32 and then torch.float64)",
        "`flag` is passed on some calls only",
        "grad mode changes (False and then True)",
        "settings['offset'] has changed",
    ]
    assert causes_of(fast)[0] == ("the float `temperature` changes", 2)
    assert report["causes"][0]["fix"] == "pass torch.tensor(temperature)"
    assert re.findall(r"</i>Variant (\d+)", report.html) == list("0123456")


def test_the_causes_of_variants_that_are_gone_still_count():
    model = torch.nn.Dropout(0.0)
    fast = compile(model, freeze=True)
    for is_training in (True, False, True, False):
        model.train(is_training)
        fast(torch.ones(2))
    assert fast.stats().variants == 1
    assert causes_of(fast) == [("Dropout.training has changed", 3)]


def test_a_branch_reads_as_it_was_written():
    fast = called(truncate, [(4, 50), (4, 4), (3, 63), (3, 7)])
    report = fast.guards()
    assert f"x.size(1) >= 49  # {BRANCH}: x.size(1) > 48\n" in report.text
    assert len(report.text.splitlines()) < 35
    assert max(len(g["expr"]) for each in report["variants"] for g in each["guards"]) < 100
    [branch] = (each for each in report["causes"] if each["where"])
    assert (branch["what"], branch["where"]) == ("`x.size(1) > 48` is a branch on sizes", BRANCH)
    assert "cover=True" in branch["fix"]


def test_the_fixes_work():
    sizes = [(4, 50), (4, 4), (3, 63), (3, 7)]
    [fix] = (each["fix"] for each in called(truncate, sizes).guards()["causes"] if each["where"])
    fast = called(truncate, sizes[:1], **eval(f"dict({fix.partition('pass ')[2]})", {"most": 64}))
    compiles = fast.stats().compiles
    for size in sizes:
        fast(torch.ones(size), torch.ones(size))
    assert fast.stats().compiles == compiles
    [cause] = called(torch.mul, [3, 4]).guards()["causes"]
    assert cause["fix"] == 'pass policy="dynamic", or dims={"x0[0]": "dynamic"}'
    assert called(torch.mul, [3, 4], policy="dynamic").stats().compiles == 1


def looped(x, _):
    return sum(x[k] for k in range(x.size(0)))


def looked_up(x, _):
    return x * [1, 2, 3, 5, 8, 13][len(x)]


@pytest.mark.parametrize(
    ("function", "code", "fix"),
    [
        (looped, "range(x.size(0))", "torch.arange"),
        (looked_up, "[1, 2, 3, 5, 8, 13][len(x)]", "symbol"),
    ],
)
def test_what_fixes_a_size_is_named(function, code, fix):
    [cause] = called(function, [2, 3, 4, 5]).guards()["causes"]
    assert (cause["what"], cause["compiles"]) == (f"`{code}` fixes `x.size(0)`", 3)
    assert cause["where"] == f"{__file__}:{function.__code__.co_firstlineno + 1}"
    assert fix in cause["fix"]


def test_a_violation_gives_its_fix_in_python():
    table = torch.ones(16)
    with pytest.raises(dimguard.ConstraintViolationError) as caught:
        compile(lambda x: x + table[: x.size(0)])(bounded(torch.ones(4), 2))
    assert str(caught.value).endswith("fix: dims={'x[0]': (2, 16)}")


def test_the_map_moves_equal_dims_together_and_holds_constants():
    page = called(truncate, [(4, 50, 7), (4, 4, 7), (3, 63, 7)]).guards().html
    assert all(f">x[{k}] = mask[{k}]<" in page for k in (0, 1))
    assert re.findall(r"drawn at (\S+)\.", page) == ["x[2]=7", "mask[2]=7"]
    assert {*re.findall(r"<title>variant (\d)</title>", page)} == {"0", "1", "2"}


def test_replay_compares_the_policies():
    fast = called(truncate, [(2, 9)])
    report = fast.replay([{"x[1]": n} for n in (5, 6, 7, 5)], compare=True)
    compiles = {each["policy"]: each["compiles"] for each in report["runs"]}
    assert compiles == {"declared": 2, "static": 3, "auto": 2, "dynamic": 1}
    assert report["runs"][0]["shapes"][1]["dims"] == {
        **{"x[0]": 2, "x[1]": 6, "mask[0]": 2, "mask[1]": 6}
    }
    advice = eval(f"dict({report.text.splitlines()[-1]})")
    assert called(truncate, [(2, 5), (2, 6), (2, 7)], **advice).stats().compiles == 1
    assert (fast.stats().compiles, fast.stats().calls) == (1, 1)
    with pytest.raises(dimguard.DeclarationError, match="there is no dim y"):
        fast.replay([{"y": 1}])


def test_replay_draws_from_the_marks_and_leaves_buffers_alone():
    calls = torch.zeros(())

    def function(x, k):
        calls.add_(1)
        return x * k

    fast = compile(function)
    fast(bounded(torch.ones(4, 3), 2, 9, name="batch"), 5)
    [run] = fast.replay(stream="uniform", calls=30)["runs"]
    assert (run["compiles"], run["calls"], calls.item()) == (1, 30, 1)
    sizes = [each["dims"] for each in run["shapes"]]
    assert len(sizes) > 4
    assert all(2 <= each["batch"] <= 9 and (each["x[1]"], each["k"]) == (3, 5) for each in sizes)


def test_replay_reads_recorded_traffic(tmp_path, monkeypatch):
    monkeypatch.setenv("DIMGUARD_RECORD", str(tmp_path / "seen.jsonl"))
    fast = called(truncate, [(2, 9), (2, 11), (3, 11)])
    monkeypatch.delenv("DIMGUARD_RECORD")
    [run] = fast.replay(tmp_path / "seen.jsonl")["runs"]
    assert (run["calls"], run["compiles"]) == (3, 3)
