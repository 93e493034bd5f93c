"""Describes what outside programs and saved artifacts rely on, as lines of text to compare."""

import os
import re
import subprocess
from pathlib import Path

from command import ROOT, compile_c

RELEASED = ROOT / "tests" / "compatibility"

# Only the library allocates these, so that they may grow, as may those that start with `size`.
LIBRARY_STRUCTS = {
    *("dg_artifact_info", "dg_call_info", "dg_capture", "dg_coverage", "dg_dim_bounds", "dg_error"),
    *("dg_explanation", "dg_guard_info", "dg_inputs", "dg_kernel_time", "dg_model_info"),
    *("dg_op_info", "dg_profile", "dg_proof", "dg_replay", "dg_replay_run", "dg_shape_time"),
    *("dg_stream", "dg_tensor_info", "dg_timed_call", "dg_variant_info", "dg_model_metadata"),
    *("dg_session_info", "dg_state_info"),
}


def assert_as_pinned(name, lines):
    """No line of the list may go. UPDATE_GOLDEN=1 adds the new ones, and never removes any."""
    path = RELEASED / name
    pinned = set(path.read_text().splitlines())
    assert sorted(pinned - set(lines)) == [], f"this breaks what {name} promises"
    if os.environ.get("UPDATE_GOLDEN"):
        path.write_text("".join(f"{line}\n" for line in sorted(set(lines))))
    else:
        assert sorted(set(lines) - pinned) == [], f"UPDATE_GOLDEN=1 adds these to {name}, for good"


def code_of(*headers):
    text = "\n".join(Path(header).read_text() for header in headers)
    return re.sub(r"/\*.*?\*/|\\\n", "", text, flags=re.DOTALL)


def without_parameter_names(declaration):
    start, parameters = re.fullmatch(r"(.*?\w\)?\()(.*)", " ".join(declaration.split())).groups()
    parameters = re.sub(r"\(\*\w+\)", "(*)", parameters)
    return start + re.sub(r"(?<=[ *])\w+(?=[,)])", "", parameters).replace(" ,", ",").replace(
        " )", ")"
    )


def prototypes(code):
    functions = re.findall(r"^(?:DG_API|static inline) ([^;{]*\))", code, re.MULTILINE)
    callbacks = re.findall(r"^typedef ([^;{]*\));", code, re.MULTILINE)
    return [f"function {without_parameter_names(each)}" for each in functions] + [
        f"callback {without_parameter_names(each)}" for each in callbacks
    ]


def macros(code):
    """Those that take arguments by their count, and plain numbers by their value."""
    for name, parameters, body in re.findall(r"^#define (\w+)(\(.*?\))?(.*)", code, re.MULTILINE):
        if name.lower().startswith("dg_") and not name.endswith("_"):
            is_number = not parameters and re.fullmatch(r" (\(?-?\d+\)?|INT64_MAX)", body)
            shape = re.sub(r"\w+", "_", " ".join(parameters.split()))
            yield f"macro {name}{shape}{' =' + body if is_number else ''}"


def enumerators(code):
    for body, enum in re.findall(r"enum \w+ \{(.*?)\} (\w+);", code, re.DOTALL):
        for name in re.findall(r"^\s*(\w+)", body, re.MULTILINE):
            yield enum, name


def structs(code):
    """Each struct's name, and its fields by name with their declarations."""
    for name, body in re.findall(r"struct (\w+) \{(.*?)\}", code, re.DOTALL):
        fields = {}
        for field in body.split(";")[:-1]:
            is_callback = "(*" in field
            text = without_parameter_names(field) if is_callback else " ".join(field.split())
            fields[re.search(r"(\w+)(\)|\[|$)", text)[1]] = text
        yield name, fields


def printed_by(headers, statements):
    """The lines that a C program of these statements prints."""
    includes = "".join(f'#include "{header}"\n' for header in ["stdio.h", *headers])
    Path("probe.c").write_text("\n".join([includes, "int main(void) {", *statements, "}"]))
    compile_c("probe.c", "-o", "probe", f"-I{ROOT}", library="dimguard_rt")
    return subprocess.check_output("./probe", text=True).splitlines()


def measured(headers, expressions):
    """The value of each C expression, by its label."""
    prints = [f'printf("%lld\\n", (long long)({each}));' for each in expressions.values()]
    return dict(zip(expressions, map(int, printed_by(headers, prints)), strict=True))


def field_offsets(name, fields):
    return {f"struct {name}: {text} at": f"offsetof({name}, {f})" for f, text in fields.items()}


def json_types(value, path=""):
    """The path to each number, string, bool and null of a JSON value, with which of them it is."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from json_types(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from json_types(item, f"{path}[]")
    else:
        kinds = {type(None): "null", bool: "bool", str: "string", int: "number", float: "number"}
        yield f"{path} {kinds[type(value)]}"
