"""The options of `load` and `dimguard.torch.compile`, and their conversion for the extension."""

import operator
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias, TypedDict

from dimguard._errors import DeclarationError

# (min, max) or (min, max, step), both ends included and either None; a list, set or range of
# sizes; one size; or what follows the "=" of the command's --dim, such as "dynamic" or "2 * n".
Dim: TypeAlias = tuple[int | None, ...] | Collection[int] | int | str

StrPath: TypeAlias = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """The keywords of `load` and `dimguard.torch.compile`, named as the fields of dg_options.
    None stands for the default.

    Attributes:
        dims: The sizes of dims, by name; see `Dim`.
        assume: Relations among dims, such as "past + s <= 1024". Enforced on every call.
        cover: Compile every variant that the bounds need, up front.
        padding: The name of a mask. Outputs are not wanted where it is 0, and are 0 there.
        policy: For undeclared dims. The default is "dynamic" for files and "auto" for PyTorch.
        out_of_range: For a call outside the declarations. The default is "error".
        no_recompile: After the first compile, a miss is an error.
        ignore_marks: Marked dims stay dynamic, and lose their constraints.
        max_variants: The recompile limit. The default is 32.
        threads: The default is the cores that the process may use.
        device: Where to run: "cpu", "cuda" or "cuda:N".
        target: What to compile for: "host", the default, or such as "x86-64-v3" or "cuda:sm_90".
        allow_tf32: Let a GPU multiply float32 matrices as TF32.
        validate: Prove that the emitted guards equal the recorded ones.
        profile: Time each kernel, for `Model.replay`.
        dump_dir: Receives every stage as text.
        cache: Keep compiled code on disk. As in C and unlike the command, it is off by default,
            since a library should write no files unasked.
        cache_dir: Turns the cache on. The default is "dimguard" under XDG_CACHE_HOME.
        cache_bytes: The cap on the cache. The default is 256 MiB.
        specialize_after: Compile sizes seen this many times, in the background. Not for PyTorch.
        share_weights: Map the model's files in place of copying them, so that processes share
            their memory. While the model lives, replace one only by a rename. Not for PyTorch.
        row_scales: Quantise dynamically with a scale for each token, which changes the file's
            answers. Not for PyTorch.
        ops: Shared libraries of custom ops, which the process loads once and keeps. Not for
            PyTorch.
    """

    dims: Mapping[str, Dim] | None
    assume: Sequence[str] | str | None
    cover: bool
    padding: str | None
    policy: Literal["static", "auto", "dynamic"] | None
    out_of_range: Literal["error", "recompile"]
    no_recompile: bool
    ignore_marks: bool
    max_variants: int | None
    threads: int | None
    device: str | None
    target: str | None
    allow_tf32: bool
    validate: bool
    profile: bool
    dump_dir: StrPath | None
    cache: bool
    cache_dir: StrPath | None
    cache_bytes: int | None
    specialize_after: int | None
    share_weights: bool
    row_scales: bool
    ops: Sequence[StrPath] | StrPath | None


# In the order of the library's enums.
_CHOICES: dict[str, list[str | None]] = {
    "policy": [None, "static", "auto", "dynamic"],
    "out_of_range": ["error", "recompile"],
}


def choice_index(option: str, value: object, choices: Sequence[object]) -> int:
    if value not in choices:
        allowed = ", ".join(repr(each) for each in choices if each)
        raise DeclarationError(f"`{option}` is one of {allowed}, not {value!r}", kind="argument")
    return choices.index(value)


def _size_text(size: SupportsIndex | None) -> str:
    return "" if size is None else str(operator.index(size))


def dim_text(dim: Dim) -> str:
    """Formats a dim as the text after "NAME=" in the command's --dim."""
    if isinstance(dim, str):
        return dim
    if isinstance(dim, range) and dim:
        return dim_text((min(dim[0], dim[-1]), max(dim[0], dim[-1]), abs(dim.step)))
    if isinstance(dim, tuple):
        if len(dim) not in (2, 3):
            raise DeclarationError(f"{dim} is not (min, max) or (min, max, step); list other sizes")
        return ":".join(map(_size_text, dim))
    if isinstance(dim, Collection):
        if not len(dim):
            raise DeclarationError("a set of sizes must have at least one")
        return ",".join(map(_size_text, sorted(dim)))
    return _size_text(dim)


def for_library(options: Options) -> dict[str, Any]:
    """Converts the options to the dict that native/options.c reads."""
    for name in options.keys() - Options.__annotations__.keys():
        raise TypeError(
            f"there is no option {name!r}; there are {', '.join(Options.__annotations__)}"
        )
    converted: dict[str, Any] = {
        name: value for name, value in options.items() if value is not None
    }
    converted["dims"] = [
        f"{name}={dim_text(dim)}" for name, dim in converted.get("dims", {}).items()
    ]
    assumed = converted.get("assume", [])
    converted["assume"] = [assumed] if isinstance(assumed, str) else list(assumed)
    for name, value in converted.items():
        if name in _CHOICES:
            converted[name] = choice_index(name, value, _CHOICES[name])
        elif name.endswith("_dir"):
            converted[name] = os.fsencode(value)
    return converted
