"""ONNX Runtime's providers, SessionOptions and RunOptions, read without importing it."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, cast

from dimguard._errors import DeclarationError, DeviceError, Error, UnsupportedError
from dimguard._library import native
from dimguard._options import Options

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[Any, Any]]]
ProviderOptions: TypeAlias = Sequence[Mapping[Any, Any]]

_CPU = "CPUExecutionProvider"
_CUDA = "CUDAExecutionProvider"

# Skipped without a warning: this provider runs only its own ops, and programs pass it just because
# ONNX Runtime lists it first.
_AZURE = "AzureExecutionProvider"

# Config entries that would change the answers, each with its one harmless value. SessionOptions
# cannot list its entries, so each key is queried.
_REFUSED_ENTRIES = {
    "mlas.enable_gemm_fastmath_arm64_bfloat16": "0",
    "mlas.use_lut_gemm": "0",
    "optimization.enable_cast_chain_elimination": "0",
    "optimization.enable_gelu_approximation": "0",
    "session.enable_quant_qdq_cleanup": "0",
    "session.gqa_value_layout": "BNSH",
    "session.load_model_format": "ONNX",
    "session.model_external_initializers_file_folder_path": "",
    "session.set_denormal_as_zero": "0",
}

# Ignoring these attributes would leave the program looking for a file that was never written.
_REFUSED_ATTRIBUTES = {
    "optimized_model_filepath": "dimguard writes no ONNX files; `cache=True` keeps compiled code",
    "enable_profiling": "dimguard writes no such trace; `Model.replay` times kernels",
}

# Keywords of ONNX Runtime's constructor that steer only its own optimiser and providers.
_IGNORED_KEYWORDS = ("disabled_optimizers", "enable_fallback")


def _entry(session_options: Any, key: str) -> str | None:
    if not hasattr(session_options, "get_session_config_entry"):
        return None
    try:
        value: str | None = session_options.get_session_config_entry(key)
    except (RuntimeError, KeyError):  # The entry is not set.
        return None
    return value


def _expect_same_answers(session_options: Any) -> None:
    for name, reason in _REFUSED_ATTRIBUTES.items():
        if getattr(session_options, name, None):
            raise UnsupportedError(f"the session option {name} is not supported: {reason}")
    for key, harmless in _REFUSED_ENTRIES.items():
        if (value := _entry(session_options, key)) and value != harmless:
            raise UnsupportedError(
                f"the session option {key}={value} is not supported: it would change the answers"
            )


def load_options(session_options: Any, keywords: dict[str, Any]) -> Options:
    """Merges SessionOptions and keywords into the options of `load`. Keywords take precedence."""
    if session_options is not None and not hasattr(session_options, "intra_op_num_threads"):
        raise TypeError(
            f"`sess_options` must be like a SessionOptions, not {type(session_options).__name__}"
        )
    _expect_same_answers(session_options)
    options = {k: v for k, v in keywords.items() if k not in _IGNORED_KEYWORDS}
    if int(options.pop("read_config_from_model", 0)):
        raise UnsupportedError(
            "read_config_from_model is not supported: the file's options could change the answers"
        )
    threads = getattr(session_options, "intra_op_num_threads", 0)
    if options.get("threads") is None and threads > 0:
        options["threads"] = threads
    return cast(Options, options)


def _by_name(
    providers: Providers | None, provider_options: ProviderOptions | None
) -> dict[str, Mapping[Any, Any]]:
    listed: Sequence[Any] = [providers] if isinstance(providers, str) else providers or ()
    if listed and provider_options is not None:
        if len(listed) != len(provider_options):
            raise DeclarationError(
                "`providers` and `provider_options` must have the same length", kind="argument"
            )
        listed = list(zip(listed, provider_options, strict=True))
    named: dict[str, Mapping[Any, Any]] = {}
    for each in listed:
        match (each, {}) if isinstance(each, str) else each:
            case (str(name), Mapping() as options):
                named.setdefault(name, options)
            case _:
                raise DeclarationError(
                    f"`providers` is a list of names or of (name, dict) pairs, not {providers!r}",
                    kind="argument",
                )
    return named


def _skip_provider(provider: str, reason: str) -> None:
    warnings.warn(f"dimguard passes over {provider}: {reason}", stacklevel=4)


def provider_choice(
    providers: Providers | None, provider_options: ProviderOptions | None, options: Options
) -> Options:
    """Adds the first available provider's device, unless `options` has a device or target."""
    named = _by_name(providers, provider_options)
    if options.get("device") or options.get("target"):
        return options
    for name, settings in named.items():
        if name == _CPU:
            break
        if name == _CUDA:
            device = f"cuda:{settings.get('device_id', 0)}"
            try:
                native.expect_device(device)
            except DeviceError as error:
                _skip_provider(name, error.message)
                continue
            allow_tf32 = str(settings.get("use_tf32")).lower() in ("1", "true")
            return {"allow_tf32": allow_tf32, **options, "device": device}
        if name != _AZURE:
            _skip_provider(name, f"it has only {_CPU} and {_CUDA}")
    return options


def providers_in_use(options: Options) -> dict[str, dict[str, str]]:
    device = options.get("device") or (options.get("target") or "").partition(":")[0]
    kind, _, number = device.partition(":")
    if kind != "cuda":
        return {_CPU: {}}
    use_tf32 = "1" if options.get("allow_tf32") else "0"
    return {_CUDA: {"device_id": number or "0", "use_tf32": use_tf32}, _CPU: {}}


def expect_runnable(run_options: Any, has_overridable: bool) -> None:
    if getattr(run_options, "terminate", False):
        raise Error("the call is not made, since `terminate` is set", kind="cancelled")
    # An adapter feeds overridable initialisers, and a RunOptions does not tell whether it has one.
    if has_overridable and hasattr(run_options, "add_active_adapter"):
        raise UnsupportedError(
            "add_active_adapter is not supported, and these run options may hold an adapter; call "
            "without them, and feed any adapter's parameters as inputs"
        )
