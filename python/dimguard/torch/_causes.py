"""Why a call needed a compile, in the user's terms, and what to write to avoid it."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from dimguard.torch._capture import Call
from dimguard.torch._code import Origin
from dimguard.torch._state import FROZEN
from dimguard.torch._trees import Constant, Node, Structure


class Cause(NamedTuple):
    """Why a variant was compiled. Compiles that differ only in `detail` count as one cause."""

    what: str
    fix: str | None = None
    where: str | None = None
    detail: str | None = None

    def __str__(self) -> str:
        return f"{self.what} ({self.detail})" if self.detail else self.what


class CallKey(NamedTuple):
    """The dispatch key: everything that the calls of one signature have in common."""

    call: Call
    kinds: tuple[Any, ...]  # For each leaf, its dtype, rank and device, or None for an int.
    modes: tuple[tuple[str, object], ...]
    forward: Any  # What is called in place of the module, to skip its hooks; or None.
    submodule: Any  # The submodule that is called in place of the module, or None.
    traits: tuple[Any, ...] = ()  # Each leaf's `Traits`, or empty if the defaults serve.


EQUALITY = re.compile(r"`([^`]+)` == `([^`]+)`")

FIRST_CALL = Cause("the first call")
NEW_MARK = Cause("a tensor has a new mark", "mark it on the first call, or pass dims=")
REFRESH = Cause("refresh() has dropped the variants")
GROUP_SPLIT = Cause("tensors of one argument that had equal sizes now differ, or one is marked")
SUBMODULE_CALL = Cause("the module and its encoder are compiled separately")
OUTGROWN = Cause("the results have another structure at some sizes")
_TRAITS = Cause(
    "the function looks at the layout, class or `requires_grad` of an input, which changes",
    "pass tensors that are alike, as x.detach().contiguous() makes them",
)


def of_state(name: str) -> Cause:
    if name.startswith(FROZEN):
        return Cause(f"{name} has changed", "compile without freeze=True")
    return Cause(f"{name} has changed", "keep what varies in a tensor, and change that in place")


def in_python(text: str) -> str:
    """Rewrites the library's dim names in Python syntax: "x[1]" becomes `x.size(1)`."""
    return re.sub(r"`?([\w.*]+)\[(\d+)\]`?", r"\1.size(\2)", text)


def _of_constants(name: str, old: Any, new: Any) -> Cause:
    detail = f"{old!r:.40} and then {new!r:.40}"
    if isinstance(old, float) and isinstance(new, float):
        return Cause(f"the float `{name}` changes", f"pass torch.tensor({name})", detail=detail)
    return Cause(f"`{name}` changes, and is no tensor or int", detail=detail)


def _of_leaves(name: str, old: Any, new: Any) -> Iterator[Cause]:
    if old is None or new is None:
        if old != new:
            yield Cause(f"`{name}` is a tensor on some calls and an int on others")
    elif old[0] != new[0]:
        detail = f"{old[0]} and then {new[0]}"
        yield Cause(f"the dtype of `{name}` changes", f"pass {name}.to({old[0]})", detail=detail)
    elif old[1] != new[1]:
        detail = f"{old[1]} and then {new[1]}"
        yield Cause(f"the rank of `{name}` changes", "unsqueeze it to one rank", detail=detail)
    elif old[2] != new[2]:
        yield Cause(f"the device of `{name}` changes", detail=f"{old[2]} and then {new[2]}")


def _of_structures(
    name: str, structures: Sequence[Structure], keys: Sequence[CallKey]
) -> Iterator[Cause]:
    old, new = structures
    if isinstance(old, int) and isinstance(new, int):
        yield from _of_leaves(name, keys[0].kinds[old], keys[1].kinds[new])
    elif isinstance(old, Constant) and isinstance(new, Constant):
        yield from [_of_constants(name, old.value, new.value)] * (old != new)
    elif isinstance(old, Node) and isinstance(new, Node) and old.kind is new.kind:
        before, after = dict(old.children()), dict(new.children())
        if list(before) != list(after):
            yield Cause(f"the items of `{name}` change in number or name")
        for key in (each for each in before if each in after):
            yield from _of_structures(f"{name}.{key}", (before[key], after[key]), keys)
    elif old != new:
        yield Cause(f"the type of `{name}` changes")


def _differences(old: CallKey, new: CallKey, argument_names: Mapping[int, str]) -> Iterator[Cause]:
    for (name, before), (_, after) in zip(old.modes, new.modes, strict=True):
        if before != after:
            detail = f"{before} and then {after}"
            yield Cause(f"{name} changes", "make every call under one setting", detail=detail)
    first, second = (
        {argument_names.get(k, f"x{k}"): structure for k, structure in enumerate(call.args)}
        | dict(call.kwargs)
        for call in (old.call, new.call)
    )
    for name in sorted(first.keys() ^ second.keys()):
        yield Cause(f"`{name}` is passed on some calls only")
    for name in (each for each in first if each in second):
        yield from _of_structures(name, (first[name], second[name]), (old, new))
    yield from [_TRAITS] * (old.traits != new.traits)


def of_key(new: CallKey, earlier: Collection[CallKey], argument_names: Mapping[int, str]) -> Cause:
    """Explains a new key by how it differs from the closest earlier key."""
    differences = [
        list(_differences(each, new, argument_names))
        for each in earlier
        if each.submodule is new.submodule
    ]
    if not differences:
        return SUBMODULE_CALL if earlier else FIRST_CALL
    other = Cause(
        "the same arguments are passed in another order or way",
        "pass them alike on every call, and no tensor twice",
    )
    nearest = min(reversed(differences), key=len)
    return nearest[0] if nearest else other


def _remedy_for_specialising(code: str) -> str:
    if re.search(r"\b(range|enumerate|zip|for|unbind|split|list)\b", code):
        return "write the loop as ops on whole tensors, with torch.arange for its index"
    return "leave the size a symbol: use it only in arithmetic and in PyTorch's ops"


def _dims_in(expression: str) -> list[str]:
    return re.findall(r"`(.+?)`", expression) or re.findall(r"[^\W\d]\w*", expression)


def is_from_policy(guard: Mapping[str, Any]) -> bool:
    return (guard["why"] or "").startswith("the policy")


def equal_dims(guards: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """Maps each dim that the guards equate with others to a representative of its class."""
    representatives: dict[str, str] = {}
    for match in filter(None, (EQUALITY.fullmatch(each["expr"]) for each in guards)):
        first, second = (representatives.get(dim, dim) for dim in match.groups())
        representatives = {dim: first if x == second else x for dim, x in representatives.items()}
        representatives |= {second: first} if first != second else {}
    return representatives


def _cover_advice(guards: Sequence[Mapping[str, Any]]) -> str:
    """Suggests `cover=True` with bounds and equalities, without which there is too much to
    cover."""
    equal, texts = equal_dims(guards), (x["expr"] for x in guards if not is_from_policy(x))
    dims = sorted({dim for text in texts for dim in re.findall(r"`(.+?)`", text)})
    items = (f'"{x}": "`{equal[x]}`"' if x in equal else f'"{x}": (1, most)' for x in dims)
    return f"to compile every side up front, pass dims={{{', '.join(items)}}}, cover=True"


def of_guard(
    guard: Mapping[str, Any],
    origin: Origin | None,
    detail: str,
    guards: Sequence[Mapping[str, Any]],
) -> Cause:
    """Explains a guard that the call failed. `guards` come from the signature's latest variant.

    With no `origin` in the user's code, the guard is taken to be that of a static dim.
    """
    dims = _dims_in(guard["expr"])
    if origin is None:
        dynamic = f'dims={{"{dims[0]}": "dynamic"}}'
        fix = f'pass policy="dynamic", or {dynamic}' if is_from_policy(guard) else f"pass {dynamic}"
        return Cause(
            f"`{in_python(dims[0])}` varies, and was compiled as a constant", fix, None, detail
        )
    if origin.action == "specialises":
        what = f"`{origin.code}` fixes `{in_python(dims[0])}`"
        return Cause(what, _remedy_for_specialising(origin.code), guard["where"], detail)
    verb = "is a branch on sizes" if origin.action == "branches" else "depends on the sizes"
    fix = _cover_advice(guards)
    return Cause(f"`{origin.code}` {verb}", fix, guard["where"], detail)


def of_reason(reason: str) -> Cause:
    """Explains a miss that no guard on sizes accounts for."""
    if match := re.match(r"the layout of (\S+?),? ", reason):
        return Cause(f"the layout of `{match[1]}` changes", f"pass {match[1]}.contiguous()")
    return Cause(in_python(reason))
