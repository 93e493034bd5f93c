"""Random graphs whose indices and sizes come from data, and their verdicts by brute force.

Each input matters only through one bit of each element. So ONNX Runtime can run all data at every
declared size, which gives the truth that a verdict is held to.
"""

import itertools
import json
import random
import subprocess
from dataclasses import dataclass

import numpy as np
from command import DIMGUARD, save_model
from judge import declared_points, evaluate
from onnx_models import assert_same_outputs, model_of, reference_for, run_all

# Each kind of input: its type, its elements for a bit of 0 and of 1, and how it becomes 0s and 1s.
KINDS = {
    "ids": ("int64", np.array([1, 5]), "t{0} = Equal({0}, one) f{0} = Not(t{0})"),
    "flags": ("bool", np.array([False, True]), "f{0} = Identity({0})"),
    "scores": ("float", np.array([-1, 1], np.float32), "f{0} = Greater({0}, nought)"),
    "mask": ("int64", np.array([0, 1]), None),
}


@dataclass(frozen=True)
class Value:
    name: str
    dim: str | None = None
    """The length of a vector of int64s. Without one it is a single int64."""


class Scope:
    """The nodes of a graph or of a body, which sees the values around it."""

    def __init__(self, draw, names, values, dims, depth=0):
        self.draw, self.names, self.dims, self.depth = draw, names, dims, depth
        self.values, self.nodes, self.results = list(values), [], []

    def node(self, text, dim=None):
        made = Value(f"v{next(self.names)}", dim)
        self.nodes.append(f"{made.name} = {text}")
        return made

    def number(self, value):
        return self.node(f"Constant<value = int64 {{{value}}}>()")

    def recent(self):
        return self.draw.choice(self.values[-2:] if self.draw.random() < 0.7 else self.values)

    def partner(self, x):
        if self.draw.random() < 0.55:
            return self.number(self.draw.randint(-1, 4))
        return self.draw.choice([y for y in self.values if y.dim in (None, x.dim)])

    def single(self, x):
        op = self.draw.choice(["ReduceSum", "ReduceSum", "ReduceMax", "ReduceMin"])
        return self.node(f"{op}<keepdims = 0>({x.name})") if x.dim else x

    def inner(self, *values):
        return Scope(self.draw, self.names, [*self.values, *values], self.dims, self.depth + 1)

    def grow(self, steps, checks):
        for step in self.draw.sample([*[STEPS] * steps, *[CHECKS] * checks], steps + checks):
            if made := self.draw.choice(step)(self, self.recent()):
                self.values.append(made)

    def total(self):
        """One float that needs every check's result."""
        sums = [self.node(f"ReduceSum<keepdims = 0>({y.name})").name for y in self.results]
        return self.node(f"Sum({', '.join(['nought', *sums])})").name


def arithmetic(g, x):
    y = g.partner(x)
    op = g.draw.choice(["Add", "Add", "Sub", "Mul", "Min", "Max"])
    return g.node(f"{op}({', '.join(g.draw.sample([x.name, y.name], 2))})", x.dim)


def divided(g, x):
    op = g.draw.choice(["Div", "Mod", "Mod<fmod = 1>"])
    return g.node(f"{op}({x.name}, {g.number(g.draw.choice([2, 3, 5, -2])).name})", x.dim)


def unary(g, x):
    return g.node(f"{g.draw.choice(['Neg', 'Abs'])}({x.name})", x.dim)


def summed(g, x):
    if x.dim and g.draw.random() < 0.6:
        options = f"reverse = {g.draw.randint(0, 1)}, exclusive = {g.draw.randint(0, 1)}"
        return g.node(f"CumSum<{options}>({x.name}, zero)", x.dim)
    return g.single(x)


def converted(g, x):
    other = g.node(f"Cast<to = {g.draw.choice([1, 3, 6])}>({x.name})")
    if g.nodes[-1].count("to = 1") and g.draw.random() < 0.5:
        other = g.node(f"Mul({other.name}, half)")
    return g.node(f"Cast<to = 7>({other.name})", x.dim)


def compared(g, x):
    op = g.draw.choice(["Less", "Greater", "Equal", "LessOrEqual"])
    return g.node(f"{op}({x.name}, {g.partner(x).name})", x.dim)


def chosen(g, x):
    test = compared(g, x)
    if g.draw.random() < 0.3:
        return g.node(f"Cast<to = 7>({test.name})", x.dim)
    return g.node(f"Where({test.name}, {arithmetic(g, x).name}, {g.partner(x).name})", x.dim)


def searched(g, x):
    if not x.dim:
        return None
    if g.draw.random() < 0.5:
        floats = g.node(f"Cast<to = 1>({x.name})")
        return g.node(f"ArgMax<keepdims = 0>({floats.name})")
    return g.node(f"Size({g.node(f'NonZero({x.name})').name})")


def body_text(g, head, value):
    checked, kept = g.total(), g.node(f"Identity({value.name})").name
    return f"{head.format(value=kept, checked=checked)} {{ {' '.join(g.nodes)} }}"


def branched(g, x):
    if g.depth > 1:
        return None
    condition = "pick" if g.draw.random() < 0.6 else compared(g, g.single(x)).name
    if g.draw.random() < 0.2:
        condition = g.node(f"Not({condition})").name
    sides = []
    for _ in range(2):
        side = g.inner(x)
        side.grow(g.draw.randint(0, 1), g.draw.randint(0, 1))
        value = side.single(side.values[-1])
        sides.append(body_text(side, "side () => (int64 {value}, float {checked})", value))
    value, checked = (Value(f"v{next(g.names)}") for _ in range(2))
    g.nodes.append(
        f"{value.name}, {checked.name} = If({condition})"
        f" <then_branch = {sides[0]}, else_branch = {sides[1]}>"
    )
    g.results.append(checked)
    return value


def looped(g, x):
    if g.depth > 0:
        return None
    turn, state, goes_on, more, last, checked = (Value(f"v{next(g.names)}") for _ in range(6))
    dim = g.draw.choice(g.dims)
    first = g.single(x) if g.draw.random() < 0.5 else g.number(g.draw.randint(0, 2))
    body = g.inner(turn, state)
    if vectors := [y for y in g.values if y.dim == dim]:
        body.values.insert(-1, body.node(f"Gather({g.draw.choice(vectors).name}, {turn.name})"))
    body.grow(0, g.draw.randint(0, 1))
    after = arithmetic(body, state)
    if g.draw.random() < 0.3:
        after = g.draw.choice([arithmetic, divided, chosen, converted])(body, after)
    test = compared(body, after) if g.draw.random() < 0.25 else goes_on
    body.nodes.append(f"{more.name} = Identity({test.name})")
    head = f"turn (int64 {turn.name}, bool {goes_on.name}, int64 {state.name})"
    head += f" => (bool {more.name}, int64 {{value}}, float {{checked}})"
    g.nodes.append(
        f"{last.name}, {checked.name} = Loop(size_{dim}, yes, {first.name})"
        f" <body = {body_text(body, head, after)}>"
    )
    g.results.append(checked)
    return last


def table_of(g):
    size = g.draw.randint(2, 9)
    return g.node(f"Constant<value = float[{size}] {{{', '.join(map(str, range(size)))}}}>()")


def source_of(g):
    return table_of(g).name if g.draw.random() < 0.7 else f"ramp_{g.draw.choice(g.dims)}"


def gathered(g, x):
    g.results.append(g.node(f"Gather({source_of(g)}, {x.name})"))


def ranked(g, x):
    count = g.node(f"Max({g.single(x).name}, one)")
    listed = g.node(f"Unsqueeze({count.name}, front)")
    values, places = (f"v{next(g.names)}" for _ in range(2))
    g.nodes.append(f"{values}, {places} = TopK({source_of(g)}, {listed.name})")
    g.results.append(Value(values))


def filled(g, x):
    listed = g.node(f"Unsqueeze({g.node(f'Min({g.single(x).name}, many)').name}, front)")
    g.results.append(g.node(f"ConstantOfShape({listed.name})"))


def picked(g, _):
    place = g.number(g.draw.randint(0, 3))
    g.results.append(g.node(f"Gather(ramp_{g.draw.choice(g.dims)}, {place.name})"))


STEPS = [arithmetic, arithmetic, summed, summed, divided, unary, converted, chosen, searched]
STEPS += [branched, looped]
CHECKS = [gathered, gathered, gathered, gathered, ranked, filled, picked]
CONSTANTS = """<int64 zero = {0}, int64 one = {1}, int64 many = {50}, int64[1] front = {0},
    float nought = {0}, float half = {0.5}, bool yes = {1}>"""


@dataclass
class Case:
    text: str
    kinds: dict[str, str]
    """Of the input that has each dim."""
    bounds: list[str]


def random_case(seed):
    draw = random.Random(seed)
    largest = {"n": 6} if draw.random() < 0.75 else {"n": 4, "m": 3}
    kinds = dict(zip(largest, draw.sample(sorted(KINDS), len(largest)), strict=True))
    g = Scope(draw, itertools.count(), [], list(largest))
    for dim, kind in kinds.items():
        g.nodes.append(f"size_{dim} = Size({kind}) steps_{dim} = Range(zero, size_{dim}, one)")
        g.nodes.append(f"ramp_{dim} = Cast<to = 1>(steps_{dim})")
        g.values += [Value(f"size_{dim}"), Value(f"steps_{dim}", dim)]
    for dim, kind in kinds.items():
        bits = KINDS[kind][2]
        g.nodes.append(bits.format(kind) if bits else "")
        g.values.append(g.node(f"Cast<to = 7>({'f' if bits else ''}{kind})", dim))
    # A mask's numbers are ordinary only where they are summed.
    if "mask" in kinds.values():
        place = len(g.values) - len(kinds) + list(kinds.values()).index("mask")
        mask = g.values[place]
        sums = [
            (f"CumSum({mask.name}, zero)", mask.dim),
            (f"ReduceSum<keepdims = 0>({mask.name})",),
        ]
        g.values[place] = g.node(*draw.choice(sums))
    g.grow(draw.randint(1, 4), 0)
    g.grow(draw.randint(0, 1), draw.randint(0 if g.results else 1, 2))
    total = g.total()
    ports = ", ".join(f"{KINDS[kind][0]}[{dim}] {kind}" for dim, kind in kinds.items())
    nodes = "\n".join(g.nodes)
    bounds = [("--dim", f"{d}={draw.choice([1, 1, 2, 3])}:{most}") for d, most in largest.items()]
    text = f"({ports}, bool pick) => (float {total}) {CONSTANTS} {{\n{nodes}\n}}"
    return Case(text, kinds, [word for pair in bounds for word in pair])


def all_data(case, point):
    choices = [
        [
            (kind, KINDS[kind][1][list(bits)])
            for bits in itertools.product((0, 1), repeat=point[dim])
        ]
        for dim, kind in case.kinds.items()
    ]
    picks = [False, True] if case.text.count("pick") > 1 else [False]
    choices.append([("pick", np.array(pick)) for pick in picks])
    return [dict(inputs) for inputs in itertools.product(*choices)]


def check(path, words):
    line = [DIMGUARD, "check", path, *words, "--json"]
    done = subprocess.run(line, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    return json.loads(done.stdout)


def assert_proof_is_true(proof, points, failures, runs_as_lengths):
    """`failures` gives, for a point, whether each of its data fails."""
    if proof["requirements"]:
        return  # A tiny input of fixed size holds sizes, and the proof says what it needs of them.
    within = [p for p in points if all(evaluate(side["expr"], p) for side in proof["sides"])]
    for point in within if not proof["supply"] else []:
        assert not any(failures(point)), f"some data fails at {point}, and nothing says so"
    for point in points:
        is_mask = any("0s and 1s" in each["rule"] for each in proof["supply"])
        runs = not all(failures(point)) or (not is_mask and runs_as_lengths(point))
        assert runs, f"all data fails at {point}"


def compare(seed, runs=False):
    """Asserts that the verdict is true, and returns its kind. Writes to the current folder."""
    case = random_case(seed)
    model = model_of(case.text)
    path = save_model(model)
    reference, known = reference_for(model), {}

    def failures(point):
        key = tuple(point[dim] for dim in case.kinds)
        if key not in known:
            known[key] = [reference(inputs) is None for inputs in all_data(case, point)]
        return known[key]

    def runs_as_lengths(point):
        """A summed input that the proof does not call a mask may hold any numbers."""
        calls = [inputs for inputs in all_data(case, point) if "mask" in inputs]
        numbers = itertools.product(calls, (-1, 0, 2, 1000000), (0, 1))
        others = (x | {"mask": np.where(x["mask"], a, b)} for x, a, b in numbers)
        return any(reference(inputs) is not None for inputs in others)

    words = case.bounds
    verdict = check(path, [*words, "--cover"])
    kind = "proven"
    if error := verdict.get("error"):
        kind = error["kind"]
        if kind == "constraint_violation":
            point = error["counterexample"]
            assert point in declared_points(words), error
            assert any(failures(point)), f"no data fails: {error}"
        elif kind != "unproven":
            assert kind == "shape", error
            assert all(all(failures(point)) for point in declared_points(words)), error
        if not error["fix"]:
            return kind
        words = [word for word in error["fix"] if word != "--cover"]
        verdict = check(path, [*words, "--cover"])
        assert "error" not in verdict, f"the fix {words} fails: {verdict}"
    points = declared_points(words)
    assert_proof_is_true(verdict, points, failures, runs_as_lengths)
    if runs:
        data = zip(all_data(case, points[-1]), failures(points[-1]), strict=True)
        calls = [inputs for inputs, fails in data if not fails][-8:]
        for got, inputs in zip(run_all(path, calls, *words, "--cover")[1], calls, strict=True):
            assert_same_outputs(got, reference(inputs))
    return kind
