"""How PyTorch parses operator schemas.

A row has `schema`, and then its `name`, `overload`, `arguments` and `returns`.
"""

import re
from collections.abc import Iterator
from functools import partial
from random import Random
from typing import Any

import torch

from .common import Json, outcome

SCHEMAS = """\
nothing() -> ()
twice(Tensor x) -> Tensor
demo::twice(Tensor x) -> Tensor
demo::blend.Tensor(Tensor self, Tensor other, *, Scalar weight=1) -> Tensor
demo::blend.Scalar(Tensor self, Scalar other, Scalar weight=0.5) -> Tensor
demo::blend_.Tensor(Tensor(a!) self, Tensor other) -> Tensor(a!)
demo::blend.out(Tensor self, Tensor other, *, Tensor(a!) out) -> Tensor(a!)
demo::__mix__.Tensor(Tensor self, Tensor other) -> Tensor
demo::window(Tensor(a) self, SymInt[] size) -> Tensor(a)
demo::pieces(Tensor(a -> *) self, SymInt count, int dim=0) -> Tensor(a)[]
demo::stash(Tensor(a! -> *) self) -> ()
demo::join(Tensor(a -> a|b) self, Tensor(b) other) -> ()
demo::either(Tensor(a) x, Tensor(b) y) -> Tensor(a|b)
demo::anything(Tensor(*) x) -> Tensor(*)
demo::swap_(Tensor(a!) x, Tensor(b!) y) -> (Tensor(a!), Tensor(b!))
demo::zero_all_(Tensor(a!)[] xs) -> ()
demo::push_(Tensor[](a!) xs, Tensor x) -> ()
demo::both_(Tensor(a!)[](b!) xs) -> ()
demo::maybe_(Tensor(a!)? state, Tensor x) -> Tensor
demo::bang(Tensor! x) -> ()
demo::long_names(Tensor(buffer!) x) -> Tensor(buffer!)
demo::affine(Tensor x, Tensor? weight=None, Tensor? bias=None) -> Tensor
demo::gather(Tensor self, Tensor?[] indices) -> Tensor
demo::maybe_list(Tensor[]? xs=None) -> Tensor[]
demo::pool(Tensor x, int[2] kernel, int[2] stride=1, int[2] pad=[0, 1]) -> Tensor
demo::tile(Tensor x, SymInt[2] step=2, SymInt[]? size=None) -> Tensor
demo::total(Tensor x, int[1]? dim=None, bool keepdim=False) -> Tensor
demo::total.all(Tensor x, int[] dims=[]) -> Tensor
demo::cut(Tensor(a) x, int dim=-1, SymInt? start=None, SymInt step=1) -> Tensor(a)
demo::norm(Tensor x, float eps=1e-05, float low=-2.5, float high=3.) -> Tensor
demo::int_as_float(float x=1) -> float
demo::huge(int end=9223372036854775807) -> int
demo::pad(Tensor x, str mode="edge", str? note=None) -> Tensor
demo::quoted(str text='a, b) -> c', str empty="") -> str
demo::mask(Tensor x, bool[3] want=[True, False, True]) -> (Tensor, Tensor, Tensor)
demo::zoom(Tensor x, float[] scales=[0.5, 2.0]) -> Tensor
demo::make(SymInt[] size, *, ScalarType? dtype=None, Device? device=None) -> Tensor
demo::copy(Tensor x, *, MemoryFormat? memory_format=None, Layout? layout=None) -> Tensor
demo::noise(Tensor x, *, Generator? generator=None) -> Tensor
demo::only_keywords(*, int a=1, int b) -> int
demo::best(Tensor x, int k=1) -> (Tensor values, Tensor indices)
demo::best.out(Tensor x, *, Tensor(a!) v, Tensor(b!) i) -> (Tensor(a!) v, Tensor(b!) i)
demo::named(Tensor x) -> Tensor result
demo::wrapped(Tensor x) -> (Tensor)
demo::stats(Tensor x) -> (int count, float mean, bool finite, Scalar top)
demo::query(Tensor x) -> (SymInt, SymBool, Tensor?, int[])
demo::spaced  (  Tensor ( a ! )  x ,int[ 2 ]  k = 3 )->Tensor(a!)
demo::unbound_alias(Tensor x) -> Tensor(a)
demo::same_name(Tensor x, Tensor x) -> Tensor
demo::default_first(int a=1, int b) -> int
demo::unknown_type(Widget x) -> Tensor
demo::two_stars(Tensor x, *, int a, *, int b) -> Tensor
demo::no_arrow(Tensor x) Tensor
demo::no_return(Tensor x) ->
demo::no_arguments -> Tensor
demo::unclosed(Tensor x -> Tensor
demo::no_comma(Tensor x Tensor y) -> Tensor
demo::extra_comma(Tensor x,) -> Tensor
demo::no_name(Tensor) -> Tensor
demo::open_alias(Tensor(a! x) -> Tensor
demo::open_list(int[2 k) -> Tensor
demo::no_default(int k=) -> Tensor
demo::word_default(int k=many) -> Tensor
demo::open_string(str s="oops) -> Tensor
demo::trailing(Tensor x) -> Tensor y z
demo::a.b.c(Tensor x) -> Tensor
demo::reserved.default(Tensor x) -> Tensor
demo::deep::name(Tensor x) -> Tensor
(Tensor x) -> Tensor
""".splitlines()
PLAIN_PARAMETERS = ["Tensor #", "Tensor? #", "Tensor[] #", "Tensor(b!) #", "SymInt[] #", "int[3] #"]
DEFAULT_PARAMETERS = ["int #=-3", "int[2] #=4", "float #=0.25", "bool #=True", "Scalar? #=None"]
SIGNATURES = [
    ("Tensor", "Tensor"),
    ("Tensor", "(Tensor first, SymInt second)"),
    ("Tensor(a)", "Tensor(a)"),
    ("Tensor(a!)", "Tensor(a!)"),
    ("Tensor(a!)", "()"),
    ("Tensor(a -> *)", "Tensor(a)[]"),
]


def random_schema(rng: Random) -> str:
    first, returns = rng.choice(SIGNATURES)
    rest = rng.sample(PLAIN_PARAMETERS, rng.randint(0, 2))
    rest += rng.sample(DEFAULT_PARAMETERS, rng.randint(1, 2))
    if rng.random() < 0.5:
        rest.insert(rng.randrange(len(rest)), "*")
    rest = [text.replace("#", f"arg{i}") for i, text in enumerate(rest)]
    name = f"demo::op{rng.randrange(1000)}{rng.choice(['', '.dim', '.Tensor_Scalar'])}"
    return f"{name}({first} self, {', '.join(rest)}) -> {returns}"


def describe(argument: Any) -> Json:
    alias = argument.alias_info
    # Python's accessors hide SymInt and the alias sets of list elements; the printer does not.
    alone = torch._C.FunctionSchema("f", "", [argument], [], False, False)
    printed = str(alone).removeprefix("f(").removeprefix("*, ")
    match = re.match(r"(?:\([^)]*\)|[^ ()])+", printed)
    assert match, printed
    out = {"name": argument.name, "type": re.sub(r"\([^)]*\)", "", match[0])}
    if element := re.search(r"\(([^)]*?)!?\)\??\[", match[0]):
        out["element_alias"] = sorted(element[1].split("|"))
    if argument.N is not None:
        out["length"] = argument.N
    if argument.has_default_value():
        out["default"] = argument.default_value
    return out | {
        "kwarg_only": argument.kwarg_only,
        "alias": alias and {"before": sorted(alias.before_set), "after": sorted(alias.after_set)},
        "is_write": bool(alias and alias.is_write),
    }


def record(rng: Random) -> Iterator[Json]:
    def parse(text: str) -> Json:
        schema = torch._C.parse_schema(text)
        return {
            "name": schema.name,
            "overload": schema.overload_name,
            "arguments": [describe(a) for a in schema.arguments],
            "returns": [describe(r) for r in schema.returns],
        }

    for text in SCHEMAS + [random_schema(rng) for _ in range(15)]:
        yield {"schema": text} | outcome(partial(parse, text))
