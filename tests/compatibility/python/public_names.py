"""Holds a module to the list of its public names, which is the file MODULE.txt beside this one.

A line is a name; `name(parameters)` for what users call; or `name: bases` for a class that they
catch or pass on. Lines may be added, and a signature may gain what no existing call could notice.
"""

import inspect
import re
from pathlib import Path
from pkgutil import resolve_name

Parameter = inspect.Parameter

_LINE = re.compile(r"(?P<name>[\w.]+)(?:\((?P<parameters>.*)\)|: (?P<bases>.+))?")
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
_FIELD = object()  # An attribute of instances, or a key of a TypedDict.


def listed_lines(module):
    lines = Path(__file__).with_name(f"{module.__name__}.txt").read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def _parameters_in(text):
    return inspect.signature(eval(f"lambda {text}: None")).parameters.values()


def _counterpart(old, place, present):
    if old.kind in _VARIADIC:
        return next((each for each in present if each.kind is old.kind), None)
    if old.kind is Parameter.KEYWORD_ONLY:
        named = (each for each in present if each.name == old.name)
        return next((each for each in named if each.kind is not Parameter.POSITIONAL_ONLY), None)
    new = present[place] if place < len(present) else None
    if new and old.kind is Parameter.POSITIONAL_ONLY:
        return new if new.kind <= Parameter.POSITIONAL_OR_KEYWORD else None
    return new if new and (new.name, new.kind) == (old.name, old.kind) else None


def _signature_breaks(text, function):
    present = list(inspect.signature(function).parameters.values())
    kept = []
    for place, old in enumerate(_parameters_in(text)):
        kept.append(new := _counterpart(old, place, present))
        if new is None:
            yield f"`{old.name}` is gone, renamed or moved"
        elif old.default is not Parameter.empty and new.default != old.default:
            yield f"`{old.name}` has another default"
    for new in present:
        if new not in kept and new.default is Parameter.empty and new.kind not in _VARIADIC:
            yield f"`{new.name}` is new, and has no default"


def _find(module, name):
    owner_name, _, member = name.rpartition(".")
    if not owner_name:
        return getattr(module, name) if name in module.__all__ else None
    owner = _find(module, owner_name)
    if member in getattr(owner, "__annotations__", ()):
        return _FIELD
    return getattr(owner, member, None) if owner else None


def breaks(module, line):
    """The ways in which a program that relies on the line would no longer work."""
    name, parameters, bases = _LINE.fullmatch(line).groups()
    found = _find(module, name)
    if found is None:
        return ["it is gone"]
    if parameters is not None:
        return list(_signature_breaks(parameters, found))
    lost = (base for base in (bases or "").split() if not issubclass(found, resolve_name(base)))
    return [f"it is no {base}" for base in lost]


def _public_names(module):
    for name in module.__all__:
        yield name
        if isinstance(value := getattr(module, name), type):
            members = {*vars(value), *inspect.get_annotations(value)}
            yield from (f"{name}.{each}" for each in members if not each.startswith("_"))


def _lacks_docstring(value):
    is_documentable = inspect.isroutine(value) or inspect.isdatadescriptor(value)
    return (is_documentable or isinstance(value, type)) and not value.__doc__


def expect_promises_kept(module):
    lines = listed_lines(module)
    assert {line: found for line in lines if (found := breaks(module, line))} == {}
    public = set(_public_names(module))
    assert public - {_LINE.match(line)["name"] for line in lines} == set(), "add these to the list"
    assert [name for name in public if _lacks_docstring(_find(module, name))] == []
