"""What a functools cache holds, which only the garbage collector tells."""

import gc
from collections.abc import Callable
from typing import Any


def _table_of(cache: Any) -> dict[Any, Any]:
    """Its values are the results only if the cache has no `maxsize`."""
    dicts = [each for each in gc.get_referents(cache) if type(each) is dict]
    return [each for each in dicts if each is not vars(cache)][-1]


def contents(cache: Any) -> list[object]:
    """Its results. With a `maxsize`, its keys are among them."""
    table = _table_of(cache)
    if cache.cache_info().maxsize is None:
        return list(table.values())
    return [
        each for each in gc.get_referents(cache) if id(each) not in (id(table), id(vars(cache)))
    ]


def still_holds(cache: Any, objects_by_id: dict[int, object]) -> bool:
    return objects_by_id.keys() <= set(map(id, contents(cache)))


def evict(cache: Any, is_unwanted: Callable[[object], bool]) -> None:
    """One with a `maxsize` can only be emptied whole."""
    if cache.cache_info().maxsize is None:
        table = _table_of(cache)
        for key, _ in list(filter(is_unwanted, table.copy().items())):
            del table[key]
    if is_unwanted(gc.get_referents(cache)):
        cache.cache_clear()
