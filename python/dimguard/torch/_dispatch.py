"""Finds the signature for a call, based on everything that the library's guards cannot see."""

import contextlib
import inspect
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import torch

from dimguard._errors import (
    ConstraintViolationError,
    DeclarationError,
    Error,
    LimitError,
    RecompileError,
    UnsupportedError,
)
from dimguard._options import Options, for_library
from dimguard._reports import Report, Stats
from dimguard.torch import _alike, _causes
from dimguard.torch._capture import Call, thread_modes
from dimguard.torch._causes import CallKey, Cause
from dimguard.torch._guards_report import report_on
from dimguard.torch._marks import Marks
from dimguard.torch._private import DeviceContext, _get_current_dispatch_mode_stack
from dimguard.torch._program import Policy
from dimguard.torch._signature import Signature, describe, sum_stats
from dimguard.torch._state import PythonState, TensorState, UnsettledError
from dimguard.torch._tracer import Captures
from dimguard.torch._traits import Traits, traits_of
from dimguard.torch._trees import Flattener, leaf_names

_T = TypeVar("_T")
_Action = Callable[[Signature, list[Any]], _T]

_DEFAULT_MAX_VARIANTS = 32


class Entry(NamedTuple):
    """How a call reaches a module."""

    is_from_method: bool = False  # Called from a method such as `generate`, which varies the sizes.
    forward: Any = None  # The module's `forward`, if it is called directly, bypassing the hooks.
    submodule: Any = None  # A submodule that is called in the module's place, such as its encoder.

    def module(self, original: Any) -> Any:
        return original if self.submodule is None else self.submodule

    def callee(self, original: Any) -> Any:
        return self.forward or self.module(original)


DIRECT = Entry()


def _positional_names(function: Callable[..., Any]) -> list[str]:
    target = function.forward if isinstance(function, torch.nn.Module) else function
    with contextlib.suppress(TypeError, ValueError):
        parameters = inspect.signature(target).parameters.values()
        return [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return []


def _input_names(function: Callable[..., Any], call: Call) -> list[str]:
    declared = dict(enumerate(_positional_names(function)))
    positional = [(declared.get(k, f"x{k}"), structure) for k, structure in enumerate(call.args)]
    names: dict[int, str] = {}
    for parameter, structure in [*positional, *call.kwargs]:
        for position, path in leaf_names(structure, parameter):
            name = re.sub(r"[^\w.]", "_", path)
            while name in names.values():
                name += "_"
            names.setdefault(position, name)
    return list(names.values())


def _names_only(declaration: str, names: Sequence[str]) -> bool:
    """Whether the declaration names at least one axis, and only axes of these inputs."""
    owners = set(re.findall(r"([\w.]+)\[-?\d+\]", declaration))
    return bool(owners) and owners <= set(names)


def _refuse_foreign_modes() -> None:
    modes = _get_current_dispatch_mode_stack()
    for mode in [*modes, *torch.overrides._get_current_function_mode_stack()]:
        if not isinstance(mode, DeviceContext) or mode.device.type != "cpu":
            raise UnsupportedError(
                f"a {type(mode).__name__} is active, and would not see the ops of a compiled call"
            )


def _modes() -> tuple[tuple[str, object], ...]:
    if torch.autograd.forward_ad._current_level >= 0:
        raise UnsupportedError("forward-mode gradients would be lost in a compiled call")
    if torch._C._are_functorch_transforms_active():
        raise UnsupportedError("torch.func cannot transform a compiled call; compile the transform")
    if torch._C._len_torch_dispatch_stack() or torch._C._len_torch_function_stack():
        _refuse_foreign_modes()
    return tuple(thread_modes().items())


class Dispatcher:
    """Routes the calls of one compiled function to its signatures. `shapes` has each positional
    argument's sizes and dim names. It is given only for a Dynamo graph, which has no Python state
    to observe."""

    def __init__(
        self,
        original: Callable[..., Any],
        options: Options,
        policy: Policy,
        shapes: Sequence[Sequence[str | int] | None] | None = None,
    ) -> None:
        if not callable(original):
            raise TypeError(f"a module or function is needed, not {type(original).__name__}")
        if options.get("specialize_after"):
            raise UnsupportedError(
                "`specialize_after` would capture PyTorch code on another thread"
            )
        self.original = original
        self.latest: Signature | None = None
        self._user_options = options
        self._options = for_library(options)
        self._limit = options.get("max_variants") or _DEFAULT_MAX_VARIANTS
        self.policy = policy
        self._shapes = shapes
        self._marks: Marks = {}
        self._of_submodules: set[str] = set()  # Declarations that name a submodule's inputs.
        self._lock = threading.RLock()
        self._state = PythonState() if shapes is None else TensorState()
        self._signatures: dict[CallKey, Signature] = {}
        # The state and signatures from before the latest change, kept in case it is undone.
        self._previous: tuple[TensorState, dict[CallKey, Signature]] | None = None
        self._dropped_stats = sum_stats([])
        self._dropped: list[tuple[Cause, float]] = []  # Cause and seconds of each dropped variant.
        self._change: Cause | None = None  # Why the signatures were dropped, if they were.
        self._calls_with_changed_state = 0  # Consecutive calls that found the state changed.

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self.original, self._user_options, self.policy, self._shapes
        return Dispatcher, arguments, {"_marks": self._marks}

    def _all_signatures(self) -> list[Signature]:
        previous = self._previous[1] if self._previous else {}
        return sorted([*self._signatures.values(), *previous.values()], key=lambda x: x.number)

    def stats(self) -> Stats:
        with self._lock:
            return sum_stats(
                [self._dropped_stats, *(each.stats() for each in self._all_signatures())]
            )

    def guards(self) -> Report:
        with self._lock:
            parts = [each.guards() for each in self._all_signatures()]
            dropped = [x for each in self._all_signatures() for x in each.dropped]
            stats = self.stats()
            return report_on(parts, self._dropped + dropped, stats.compiles, stats.compile_seconds)

    def expect_unchanged(self) -> None:
        if name := self._state.first_change():
            message = f"{name} has changed since the latest call; make another first"
            raise DeclarationError(message, kind="argument")

    def _drop(self, signature: Signature) -> None:
        self._dropped_stats = sum_stats(
            [self._dropped_stats, signature.stats()], keeps_variants=False
        )
        self._dropped += signature.costs()

    def refresh(self, cause: Cause = _causes.REFRESH) -> None:
        with self._lock:
            for each in self._all_signatures():
                self._drop(each)
            self._change = cause if self._dropped_stats.compiles else None
            self._state = type(self._state)()
            self._signatures = {}
            self._previous = None
            self.latest = None
            self._calls_with_changed_state = 0

    def _allow_recompile(self, reason: str) -> None:
        if self._options.get("no_recompile") and self.stats().variants:
            raise RecompileError(f"the call needs a recompile, which is turned off: {reason}")

    def _handle_state_change(self) -> None:
        """If the guarded state has changed, switches back to the previous signatures if their state
        holds again, and otherwise starts afresh."""
        name, count = self._state.first_change(), self._calls_with_changed_state + 1
        if name is None:
            self._calls_with_changed_state = 0
            return
        present = self._state, self._signatures
        if self._previous and self._previous[0].first_change() is None:
            (self._state, self._signatures), self._previous = self._previous, present
            self._calls_with_changed_state = 0
            return
        self._allow_recompile(f"{name} has changed")
        if count >= self._limit:
            raise LimitError(
                f"each of {count} calls in a row has needed a compile, the latest because {name} "
                f"has changed; {_causes.of_state(name).fix}, and call refresh() to go on",
                kind="variant_limit",
            )
        # With frozen weights, keep nothing: they are likely to be trained before the state returns.
        if not self.policy.freezes:
            self._signatures = {}
        self.refresh()
        self._change = _causes.of_state(name)
        self._previous = None if self.policy.freezes else present
        self._calls_with_changed_state = count

    def _is_declared(self, dim: str) -> bool:
        name, _, axis = dim[:-1].rpartition("[")
        pattern = re.compile(rf"(?<![\w.]){re.escape(dim)}")
        is_marked = int(axis) in self._marks.get(name, ())
        return is_marked or any(
            map(pattern.search, self._options["dims"] + self._options["assume"])
        )

    def _options_for(self, key: CallKey, names: list[str], leaves: list[Any]) -> dict[str, Any]:
        options = dict(self._options)
        # The bounds were proven for contiguous inputs. In other layouts a size of 1 often decides
        # between a view and a copy, which needs another variant.
        if key.traits:
            options["cover"] = True
        for kind in ("dims", "assume"):
            applicable = [x for x in options[kind] if not _alike.lacks_tensors(x, names, leaves)]
            if key.submodule is None:
                options[kind] = [
                    x for x in applicable if x not in self._of_submodules or _names_only(x, names)
                ]
            else:
                options[kind] = [x for x in applicable if _names_only(x, names)]
                self._of_submodules.update(options[kind])
        return options

    def _new_signature(
        self, key: CallKey, entry: Entry, leaves: list[Any], diverged: Signature | None = None
    ) -> Signature:
        names = _input_names(entry.module(self.original), key.call)
        if diverged:
            groups = _alike.regrouped(diverged.groups, names, leaves)
            cause = _causes.GROUP_SPLIT
        else:
            # Both options promise no recompiles, which a wrongly guessed group would break.
            may_infer = not (self._options.get("cover") or self._options.get("no_recompile"))
            groups = _alike.groups_among(names, leaves, self._is_declared, may_infer)
            cause = self._admit_signature(key, entry)
        shapes = dict(zip(key.call.args, self._shapes or (), strict=False))
        shared = {
            (position, each.axis): each.name for each in groups for position in each.positions
        }
        inputs = [describe(names[k], x, shapes.get(k), k, shared) for k, x in enumerate(leaves)]
        traits = key.traits or [Traits()] * len(leaves)
        captures = Captures(entry.callee(self.original), key.call, leaves, traits, self._state)
        options = self._options_for(key, names, leaves)
        result = Signature(captures, inputs, options, self._marks, self.policy, cause, groups)
        if entry.is_from_method and "policy" not in options:
            result.hint_dynamic(leaves)
        for each in self._signatures.values() if self.policy.freezes else ():
            result.share_packing(each)
        return result

    def _admit_signature(self, key: CallKey, entry: Entry) -> Cause:
        """Returns why a new signature is needed, or raises if one is not allowed."""
        self._signatures = {k: each for k, each in self._signatures.items() if each.is_in_use()}
        parameters = dict(enumerate(_positional_names(entry.module(self.original))))
        cause = _causes.of_key(key, self._signatures, parameters)
        cause = (not self._signatures and self._change) or cause
        self._allow_recompile(str(cause))
        if len(self._signatures) >= self._limit:
            advice = f"; {cause.fix}" if cause.fix else ""
            message = f"the limit of {self._limit} variants is reached: {cause}{advice}"
            raise LimitError(message, kind="variant_limit")
        return cause

    def _find(self, key: CallKey, entry: Entry, leaves: list[Any]) -> Signature:
        with self._lock:
            signature = self._signatures.get(key)
            if signature is None:
                signature = self._signatures[key] = self._new_signature(key, entry, leaves)
            elif _alike.have_diverged(signature.groups, leaves):
                self._drop(signature)
                signature = self._new_signature(key, entry, leaves, signature)
                self._signatures[key] = signature
            elif signature.has_unproven_marks_on(leaves):
                self._allow_recompile("it has a new mark")
                signature = self._signatures[key] = signature.renewed_for(leaves)
            self.latest = signature
            return signature

    def _route(
        self, call: Call, entry: Entry, leaves: list[Any], action: _Action[_T]
    ) -> tuple[Signature, _T]:
        """Runs the action on the signature for default traits, or on one for the leaves' own traits
        if the function depends on them."""
        kinds = tuple([None if isinstance(x, int) else (x.dtype, x.ndim, x.device) for x in leaves])
        key = CallKey(call, kinds, _modes(), entry.forward, entry.submodule)
        default = self._find(key, entry, leaves)
        if not default.depends_on_traits_of(leaves):
            try:
                result = action(default, leaves)
                if not default.depends_on_traits_of(leaves):  # The action may have captured.
                    return default, result
            except Exception as error:
                # The user's exception may be caused by a trait, as when `view` rejects a layout.
                may_be_from_traits = not isinstance(error, Error) and any(
                    map(any, map(traits_of, leaves))
                )
                if not may_be_from_traits and not default.depends_on_traits_of(leaves):
                    raise
        specialized = self._find(key._replace(traits=tuple(map(traits_of, leaves))), entry, leaves)
        return specialized, action(specialized, leaves)

    def prepare(
        self,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        action: _Action[_T],
        entry: Entry = DIRECT,
    ) -> tuple[Signature, Flattener, _T]:
        """Passes the call's signature and leaves to `action`, which may capture. Runs no
        kernels."""
        flat = Flattener(seals=True)
        call = Call(
            tuple(map(flat.structure_of, args)),
            tuple([(name, flat.structure_of(value)) for name, value in kwargs.items()]),
        )
        while True:
            with self._lock:
                self._handle_state_change()
                state, count = self._state, len(self._state.capturing_threads)
            signature, result = self._route_or_retry(call, entry, flat.leaves, action)
            # Retry if another thread, whose state may differ, has captured since the state check.
            if signature.state is state and {*state.capturing_threads[count:]} <= {
                threading.get_ident()
            }:
                return signature, flat, result

    def _route_or_retry(
        self, call: Call, entry: Entry, leaves: list[Any], action: _Action[_T]
    ) -> tuple[Signature, _T]:
        try:
            return self._route(call, entry, leaves, action)
        except UnsettledError as error:
            self._allow_recompile(error.message)
            self.refresh(Cause(error.message))
            return self._route(call, entry, leaves, action)
        except ConstraintViolationError:
            state = self._state
            if state.needs_compiling_flag or not state.asks_if_compiling or self.stats().compiles:
                raise
        # A package may branch on sizes only in eager mode, so retry with is_compiling() true.
        self.refresh()
        self._state.needs_compiling_flag = True
        try:
            return self._route(call, entry, leaves, action)
        except Exception:
            self.refresh()
            raise
