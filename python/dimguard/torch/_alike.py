"""Makes many same-shaped tensors in one argument, such as a key-value cache, share their dims.

A separate dim for every axis would cost the capture and the solver minutes. The equality of the
sizes is a guard that each call checks here. A call in which they differ splits the group.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from dimguard.torch._marks import marks_of

_MIN_GROUP_SIZE = 6  # Smaller groups are cheap with separate dims, and may be equal only by chance.
_WILDCARD = ".*["


class Group(NamedTuple):
    """One axis of several tensors, which share a dim there."""

    name: str
    axis: int
    positions: tuple[int, ...]  # The tensors' leaf indices.
    is_declared: bool = False  # The user declared `name`, so the library refuses unequal sizes.
    was_split: bool = False

    def split_by_size(self, leaves: Sequence[Any]) -> list[tuple[int, ...]]:
        """Partitions the group's leaf indices by size. Omits marked axes, which get separate
        dims."""
        by_size = defaultdict(list)
        for position in self.positions:
            leaf = leaves[position]
            mark = leaf.__dict__ and marks_of(leaf).get(self.axis)
            if not mark or mark.is_hint:
                by_size[leaf.shape[self.axis]].append(position)
        return list(map(tuple, by_size.values()))


def _name_for(
    positions: Sequence[int], axis: int, names: Sequence[str], existing: list[Group]
) -> str:
    """Returns a name for the group, such as "cache.layers.*[2]"."""
    common = os.path.commonpath([names[k].replace(".", "/") for k in positions]).replace("/", ".")
    name = f"{common}{_WILDCARD}{axis}]"
    is_taken = any(each.name == name for each in existing)
    return f"{names[positions[0]]}{_WILDCARD}{axis}]" if is_taken else name


def _families(names: Sequence[str], leaves: Sequence[Any]) -> Iterator[list[int]]:
    """Yields the indices of each large set of leaves that share an argument, dtype and shape."""
    families = defaultdict(list)
    for position, (name, leaf) in enumerate(zip(names, leaves, strict=True)):
        if not isinstance(leaf, int):
            families[name.partition(".")[0], leaf.dtype, leaf.shape].append(position)
    return (each for each in families.values() if len(each) >= _MIN_GROUP_SIZE)


def groups_among(
    names: Sequence[str], leaves: Sequence[Any], is_declared: Callable[[str], bool], may_infer: bool
) -> list[Group]:
    """Finds the groups. Unless `may_infer` is true, returns only those that are declared."""
    groups: list[Group] = []
    for family in _families(names, leaves):
        for axis in range(ndim := leaves[family[0]].ndim):
            positions = tuple(
                k
                for k in family
                if not any(is_declared(f"{names[k]}[{each}]") for each in (axis, axis - ndim))
            )
            name = _name_for(family, axis, names, groups)
            groups.append(Group(name, axis, positions, is_declared(name)))
    declared = [each for each in groups if each.is_declared]
    inferred = (
        each._replace(positions=part)
        for each in groups
        if may_infer and not each.is_declared
        for part in each.split_by_size(leaves)
        if len(part) >= _MIN_GROUP_SIZE
    )
    return [*declared, *inferred]


def lacks_tensors(declaration: str, names: Sequence[str], leaves: Sequence[Any]) -> bool:
    """Whether the declaration names a group that has no tensors yet, as in an empty cache."""
    return any(
        not any(
            name.startswith(f"{common}.") and getattr(leaf, "ndim", 0) > int(axis)
            for name, leaf in zip(names, leaves, strict=True)
        )
        for common, axis in re.findall(r"([\w.]+)\.\*\[(\d+)\]", declaration)
    )


def have_diverged(groups: Sequence[Group], leaves: Sequence[Any]) -> bool:
    """Whether an undeclared group now has unequal sizes or a marked axis."""
    return any(
        not each.is_declared and each.split_by_size(leaves) != [each.positions] for each in groups
    )


def regrouped(groups: Sequence[Group], names: Sequence[str], leaves: Sequence[Any]) -> list[Group]:
    """Returns the groups whose sizes agree in this call and all earlier ones. A group that splits a
    second time is dropped."""
    kept = [each for each in groups if not have_diverged([each], leaves)]
    for each in groups:
        for part in [] if each in kept or each.was_split else each.split_by_size(leaves):
            if len(part) >= _MIN_GROUP_SIZE:
                name = _name_for(part, each.axis, names, kept)
                kept.append(Group(name, each.axis, part, was_split=True))
    return kept
