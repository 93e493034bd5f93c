"""Ops that draw random numbers. PyTorch decomposes the other distributions into these."""

from typing import Any

from dimguard.torch import _ops as ops
from dimguard.torch._ops import Tensor
from dimguard.torch._rules.recurrent import CELLS
from dimguard.torch._rules.table import Rule, rule, rules

_RULES: dict[str, Rule] = {
    "rand rand_like": lambda like, *rest: _draw("uniform", like, rest),
    "uniform": lambda x, low, high, _: _draw("uniform", x, (), low, high),
    "randn randn_like": lambda like, *rest: _draw("normal", like, rest, 0, 1),
    "normal.float_float": lambda mean, std, sizes, *rest: _draw("normal", sizes, rest, mean, std),
    "normal_functional": lambda x, mean, std, _: _draw("normal", x, (), mean, std),
    "normal": lambda mean, std, _: _draw("normal", ops.add(mean, std), (), mean, std),
    "randint.default randint.generator": lambda n, to, *rest: _draw("randint", to, rest, 0, n),
    "randint.low randint.low_generator": lambda a, b, to, *rest: _draw("randint", to, rest, a, b),
    "randint_like.default random.to": lambda x, n, *rest: _draw("randint", x, rest, 0, n),
    "randint_like.low_dtype": lambda x, a, b, *rest: _draw("randint", x, rest, a, b),
    "randperm": lambda n, *rest: _draw("randperm", n, rest),
    "bernoulli.default": lambda p, _: ops.op("dimguard::bernoulli")(p, p),
    "bernoulli.p bernoulli.Tensor": lambda x, p, _: ops.op("dimguard::bernoulli")(x, p),
    "multinomial": lambda *args: ops.op("dimguard::multinomial")(*args[:3]),
}
rules(_RULES)
rule("random.from", when=lambda x, a, b, _: b is not None)(_RULES["randint_like.low_dtype"])


def draws_random(op: Any, translation: Rule, args: Any) -> bool:
    """Whether the op draws random numbers. A recurrent layer does when training with dropout."""
    return all(args[5:7]) if op._opname in CELLS else translation in _RULES.values()


def _draw(name: str, template: Any, options: Any, *parameters: Any) -> Tensor:
    return ops.op(f"dimguard::{name}")(*ops.like(template, options), *parameters)
