"""Keeps autograd's hooks from being called with None, where eager mode would not reach them."""

import gc
import weakref
from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch.utils.hooks import RemovableHandle

# Hooks from these modules must run at every node that the engine visits, even with None.
_ALWAYS_RUN = ("dimguard.", "torch.autograd.graph")
# A key in a node's metadata: the backward pass in which it may get no gradient.
_IGNORED_IN_PASS = "dimguard ignored in"


class _Registry:
    """Finds the dicts that hold hooks. A node does not lead to its tensors' dicts, and the tensors
    may be gone, so the heap is searched. The search is repeated only after other code has added a
    hook."""

    def __init__(self) -> None:
        self._known_handles = (
            0  # Counts the handles that are ours, or older than the latest search.
        )
        self._tables: list[weakref.ref[Any]] = []

    def add(self, register: Callable[[Any], RemovableHandle], hook: Any) -> RemovableHandle:
        self._known_handles += 1
        return register(hook)

    def of_node(self, register: Callable[[Any], RemovableHandle]) -> Any:
        """Returns the dict that `register` adds hooks to, by adding and removing a dummy hook."""
        with self.add(register, id) as handle:
            return handle.hooks_dict_ref()

    def of_tensors(self) -> list[Any]:
        if self._known_handles != (count := RemovableHandle.next_id):
            tables = tuple(x for x in gc.get_objects() if type(x) is OrderedDict and _has_hooks(x))
            # Only a tensor or C++ holds such a table. Modules and optimizers have others.
            owners = [x for x in gc.get_referrers(*tables) if x is not tables]
            others = gc.get_referents(*(x for x in owners if not issubclass(type(x), torch.Tensor)))
            other_ids = set(map(id, others))
            self._tables = [weakref.ref(each) for each in tables if id(each) not in other_ids]
            self._known_handles = count
        return [each() for each in self._tables]


registry = _Registry()


def _has_hooks(table: Any) -> bool:
    return any(type(key) is int and callable(hook) for key, hook in list(table.items())[:1])


def _are_none(gradients: Sequence[Any]) -> bool:
    return all(each is None for each in gradients)


def _unless_skipped(hook: Callable[..., Any], *args: Any) -> Any:
    """Calls the hook, unless eager mode would not have reached it."""
    node, is_of_node = torch._C._current_autograd_node(), isinstance(args[-1], tuple)
    is_ignored = node and node.metadata.get(_IGNORED_IN_PASS) == torch._C._current_graph_task_id()
    if is_ignored and args[-1] is getattr(node, "variable", node):  # A hook after accumulation.
        return None
    if not is_ignored or not _are_none(args[-1] if is_of_node else args[-1:]):
        return hook(*args)

    def if_reached(gradients: Sequence[Any]) -> None:
        """Eager mode calls the hook if another result of the node, as of `chunk`, is used."""
        handle.remove()
        if not _are_none(gradients):
            hook(*args)

    if not is_of_node:
        handle = registry.add(node.register_prehook, if_reached)
    return None


def _unmark_if_reached(gradients: Sequence[Any]) -> None:
    """A hook after accumulation gets only the leaf, and so cannot tell if a gradient came."""
    if not _are_none(gradients):
        torch._C._current_autograd_node().metadata.pop(_IGNORED_IN_PASS, None)


def _restore(table: Any, key: int, hook: Any) -> None:
    if key in table:
        table[key] = hook


def skip_none(nodes: Sequence[Any]) -> None:
    """Keeps the hooks of these nodes, which may get no gradient, from being called with None for
    the rest of this backward pass."""
    at_end = torch.autograd.Variable._execution_engine.queue_callback
    for each in nodes:
        each.metadata[_IGNORED_IN_PASS] = torch._C._current_graph_task_id()
        if hasattr(each, "variable") and each.variable._post_accumulate_grad_hooks:
            at_end(registry.add(each.register_prehook, _unmark_if_reached).remove)
    leaves = [each.variable for each in nodes if hasattr(each, "variable")]
    tables = [table for x in leaves for table in (x._backward_hooks, x._post_accumulate_grad_hooks)]
    tables += registry.of_tensors() if len(leaves) < len(nodes) else []
    tables += [
        registry.of_node(add) for x in nodes for add in (x.register_prehook, x.register_hook)
    ]
    for table in filter(None, tables):
        for key, hook in list(table.items()):
            if not str(getattr(getattr(hook, "func", hook), "__module__", "")).startswith(
                _ALWAYS_RUN
            ):
                table[key] = partial(_unless_skipped, hook)
                at_end(partial(_restore, table, key, hook))
