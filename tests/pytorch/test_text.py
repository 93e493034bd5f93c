"""Text that a function makes of sizes and of data."""

import dataclasses
import io
import logging
import sys
import warnings

import pytest
import torch
from compare import bounded, check_sizes

import dimguard
from dimguard.torch import _tracer, compile

QUIET = logging.Logger("quiet", logging.ERROR)
LOUD = logging.Logger("loud")
LABELS = {"0": 10.0, "1": 20.0}
WEIGHT = torch.nn.Parameter(torch.ones(1))


@dataclasses.dataclass
class Box:
    content: object


def reports(x):
    QUIET.debug(f"input {x.shape}, mean {x.mean():.3f}, first {x[0].item():.1f}")
    LOUD.info("%d of %s", x.size(0), x.shape)
    logging.getLogger("unheard").debug("%d %s" % (len(x), x))  # noqa: UP031
    message = f"{x.size(0):3d} " + ", ".join(str(n) for n in x.shape)
    message += repr(x.size(0) > 2)
    print(message, x.shape, Box(x.size(0)), x, WEIGHT)
    print("{}".format(x.size(0) / 2), file=sys.stderr)  # noqa: UP032
    warnings.warn(f"{x.size(0)} rows", stacklevel=1)
    return x * 2


@pytest.mark.filterwarnings("ignore:.* rows")
def test_text_that_is_only_shown_costs_nothing(capsys, monkeypatch):
    monkeypatch.setattr(LOUD, "handlers", [logging.StreamHandler(sys.stdout)])
    fast = compile(reports)
    fast(bounded(torch.ones(5), most=4096))
    printed = capsys.readouterr().out.splitlines()
    assert "5 of torch.Size([5])" in printed
    assert "  5 5True torch.Size([5]) Box(content=5) <data> Parameter containing:" in printed
    assert len(printed) <= 9  # It is captured for the example, and for the sizes 0 and 1.
    check_sizes(fast, [1, 4096])
    assert fast.stats().compiles == 1


def shown_and_used(x):
    text = f"{x.size(0):02d}"
    print(text)
    return x * text.count("3")


def printed_and_read(x):
    file = io.StringIO()
    print(x.size(0), file=file)
    return x * file.getvalue().count("3")


def not_the_real_print(x):
    lines = []
    print = lines.append
    print(str(x.shape))
    return x * lines[0].count("3")


@pytest.mark.parametrize(
    "function", [shown_and_used, printed_and_read, not_the_real_print, lambda x: f"{len(x):3d}"]
)
def test_the_text_of_a_size_is_right_where_it_is_used(function):
    check_sizes(compile(function, policy="dynamic"), [2, 3, 4])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * LABELS.get(str(x.argmax().item()), -1.0),
        lambda x: x * LABELS[f"{x.argmax()}"],
        lambda x: f"class {x.argmax().item()}",
        lambda x: f"{x.mean():.2f} {x.mean().item():.2f}",
        lambda x: str(x.tolist()),
        lambda x: x * len(repr(WEIGHT)),
    ],
)
def test_the_text_of_data_is_refused_where_it_is_used(function):
    with pytest.raises(dimguard.DataDependentError, match="makes text of") as raised:
        compile(function)(torch.ones(2))
    assert raised.value.where == f"{__file__}:{function.__code__.co_firstlineno}"


def test_a_capture_for_each_size_is_soon_refused(monkeypatch):
    def function(x):
        return x * (len(str(x.shape)) > 0)

    monkeypatch.setattr(_tracer, "_MAX_FORMATTED_SIZES", 4)
    with pytest.raises(dimguard.UnsupportedError, match="makes text of a size") as raised:
        compile(function)(bounded(torch.ones(2), most=4096))
    assert raised.value.where == f"{__file__}:{function.__code__.co_firstlineno + 1}"

    fast = compile(function, max_variants=2)
    with pytest.raises(dimguard.LimitError, match="makes text of a size"):
        check_sizes(fast, [2, 3, 4])
