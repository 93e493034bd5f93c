"""Gives the many tensors of one shape in an argument, such as a cache's, the same dims.

A dim for each of their axes would cost the capture and the solver minutes. That they are equal is
a guard, which each call checks here, and a call that tells them apart parts them.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from dimguard.torch._marks import marks_of

_FEWEST = 6  # Fewer are cheap enough apart, and may well be equal by chance.
_WILDCARD = ".*["


class Group(NamedTuple):
    """One axis of several tensors."""

    name: str
    axis: int
    places: tuple[int, ...]
    is_declared: bool = False  # By its name. The library then refuses a call that would part it.
    was_parted: bool = False

    def parts(self, leaves: Sequence[Any]) -> list[tuple[int, ...]]:
        """By size. A marked axis has a dim of its own."""
        by_size = defaultdict(list)
        for place in self.places:
            leaf = leaves[place]
            mark = leaf.__dict__ and marks_of(leaf).get(self.axis)
            if not mark or mark.is_hint:
                by_size[leaf.shape[self.axis]].append(place)
        return list(map(tuple, by_size.values()))


def _name_for(places: Sequence[int], axis: int, names: Sequence[str], taken: list[Group]) -> str:
    """Such as "cache.layers.*[2]"."""
    common = os.path.commonpath([names[k].replace(".", "/") for k in places]).replace("/", ".")
    name = f"{common}{_WILDCARD}{axis}]"
    is_taken = any(each.name == name for each in taken)
    return f"{names[places[0]]}{_WILDCARD}{axis}]" if is_taken else name


def _families(names: Sequence[str], leaves: Sequence[Any]) -> Iterator[list[int]]:
    families = defaultdict(list)
    for place, (name, leaf) in enumerate(zip(names, leaves, strict=True)):
        if not isinstance(leaf, int):
            families[name.partition(".")[0], leaf.dtype, leaf.shape].append(place)
    return (each for each in families.values() if len(each) >= _FEWEST)


def groups_among(
    names: Sequence[str], leaves: Sequence[Any], is_declared: Callable[[str], bool], presumes: bool
) -> list[Group]:
    """Unless it `presumes`, only those that the declarations name."""
    groups: list[Group] = []
    for family in _families(names, leaves):
        for axis in range(ndim := leaves[family[0]].ndim):
            places = tuple(
                k
                for k in family
                if not any(is_declared(f"{names[k]}[{each}]") for each in (axis, axis - ndim))
            )
            name = _name_for(family, axis, names, groups)
            groups.append(Group(name, axis, places, is_declared(name)))
    declared = [each for each in groups if each.is_declared]
    presumed = (
        each._replace(places=part)
        for each in groups
        if presumes and not each.is_declared
        for part in each.parts(leaves)
        if len(part) >= _FEWEST
    )
    return [*declared, *presumed]


def lacks_tensors(declaration: str, names: Sequence[str], leaves: Sequence[Any]) -> bool:
    """Whether it is about a group of which there is no tensor, as in a cache at first."""
    return any(
        not any(
            name.startswith(f"{common}.") and getattr(leaf, "ndim", 0) > int(axis)
            for name, leaf in zip(names, leaves, strict=True)
        )
        for common, axis in re.findall(r"([\w.]+)\.\*\[(\d+)\]", declaration)
    )


def are_parted(groups: Sequence[Group], leaves: Sequence[Any]) -> bool:
    return any(not each.is_declared and each.parts(leaves) != [each.places] for each in groups)


def regrouped(groups: Sequence[Group], names: Sequence[str], leaves: Sequence[Any]) -> list[Group]:
    """Those that this call and all before it bear out. One that is parted twice is given up."""
    kept = [each for each in groups if not are_parted([each], leaves)]
    for each in groups:
        for part in [] if each in kept or each.was_parted else each.parts(leaves):
            if len(part) >= _FEWEST:
                name = _name_for(part, each.axis, names, kept)
                kept.append(Group(name, each.axis, part, was_parted=True))
    return kept
