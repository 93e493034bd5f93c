"""All that has been released is still there, and all that is there is listed."""

import re

import numpy as np
import pytest
from command import ROOT, dimguard, report, save_case, save_inputs, save_model, save_shapes, symbols
from surface import (
    LIBRARY_STRUCTS,
    RELEASED,
    assert_as_pinned,
    code_of,
    enumerators,
    field_offsets,
    json_types,
    macros,
    measured,
    printed_by,
    prototypes,
    structs,
)

API = code_of(*sorted((ROOT / "include").rglob("*.h")))
MAIN_HEADER = ["dimguard/dimguard.h"]

# What artifacts hold as bare numbers, or have compiled in.
FORMAT_HEADERS = [
    *("base/memory.h", "guards/space/declarations.h", "guards/space/space.h", "runtime/abi.h"),
    *("runtime/dispatch.h", "runtime/input_spec.h", "runtime/tensor.h", "symbolic/env.h"),
]
FORMAT_ENUMS = {
    *("declared_kind", "dim_mode", "field_kind", "input_layout", "rt_extra_kind", "rt_opcode"),
    *("rt_append_kind", "rt_resource_kind", "sym_predicate_kind"),
}
FORMAT_CONSTANTS = [
    *("MEMORY_ALIGNMENT", "NO_DIM", "RT_GPU_ALIGNMENT", "RT_GPU_SHARED_SCRATCH_BYTES"),
    *("RT_CHECKPOINT_WORD", "RT_GPU_THREADS", "RT_SCRATCH_HEADER_BYTES"),
]

CALLS = [
    ("--version", 0),
    ("--help", 0),
    ("info lookup.onnx", 0),
    ("check lookup.onnx --dim batch=1:8 --dim seq=1:64", 0),
    ("check reshape_needs_multiple.onnx", 0),
    ("check count_depends_on_data.onnx", 0),
    ("check branch_inside_range.onnx --dim n=2:5", 1),
    ("check decoder.onnx --dim past=0:8 --dim s=1:4", 0),
    ("check embedder.onnx --padding mask", 0),
    ("bench embedder.onnx --dim b=1:4 --dim s=1:8 --stream uniform --calls 2 --mask mask", 0),
    ("check missing.onnx", 3),
    ("run branch_inside_range.onnx in4 in3 --out out", 0),
    ("run branch_inside_range.onnx in3 --out out --dim n=4:9", 1),
    ("guards branch_inside_range.onnx --dim n=2:5 --cover --at n=3 --at n=9 --listing ir", 0),
    ("guards branch_inside_range.onnx in4 in3 --policy static", 0),
    ("guards reshape_needs_multiple.onnx --at n=3", 0),
    ("bench branch_inside_range.onnx --shapes shapes.csv --compare --profile", 0),
    ("compile branch_inside_range.onnx --dim n=2:5 --cover -o saved", 0),
    ("info saved", 0),
]


def as_lines(values):
    return [f"{label} {value}" for label, value in values.items()]


def test_exports():
    lines = []
    for library in ["libdimguard.so", "libdimguard_rt.so"]:
        names = symbols(library, "--dynamic")
        lines += [f"{library} {name}" for name in names if name.startswith("dg_")]
    assert_as_pinned("exports.txt", lines)


def test_c_declarations_and_layouts():
    numbers = {f"enum {enum}: {name} =": name for enum, name in enumerators(API)}
    for name, fields in structs(API):
        numbers |= field_offsets(name, fields)
        if name not in LIBRARY_STRUCTS and next(iter(fields)) != "size":
            numbers[f"struct {name} has the size"] = f"sizeof({name})"
    lines = [*prototypes(API), *macros(API), *as_lines(measured(MAIN_HEADER, numbers))]
    assert_as_pinned("c_api.txt", lines)


def test_no_struct_that_starts_with_its_size_ends_in_padding():
    """A field added there would read whatever an older program had left in it."""
    last_fields = {
        name: [*fields][-1] for name, fields in structs(API) if next(iter(fields)) == "size"
    }
    padding = {
        name: f"sizeof({name}) - offsetof({name}, {last}) - sizeof((({name} *)0)->{last})"
        for name, last in last_fields.items()
    }
    assert "dg_options" in padding
    assert measured(MAIN_HEADER, padding) == dict.fromkeys(padding, 0)


def test_numbers_that_artifacts_hold():
    code = code_of(*(ROOT / header for header in FORMAT_HEADERS))
    found = [(enum, name) for enum, name in enumerators(code) if enum in FORMAT_ENUMS]
    numbers = {f"enum {enum}: {name} =": name for enum, name in found}
    numbers |= {f"constant {name} =": name for name in FORMAT_CONSTANTS}
    numbers |= field_offsets("rt_tensor", dict(structs(code))["rt_tensor"])
    assert_as_pinned("format.txt", as_lines(measured(FORMAT_HEADERS, numbers)))


def test_error_kinds_and_exit_statuses():
    names = [name for enum, name in enumerators(API) if enum == "dg_status"]
    line = (
        'printf("{0} is %s and exits with %d\\n", dg_status_name({0}), dg_status_exit_code({0}));'
    )
    assert_as_pinned("errors.txt", printed_by(MAIN_HEADER, map(line.format, names)))


def test_commands_and_options():
    commands = re.findall(r"^  dimguard (\w+)", dimguard("--help").stdout, re.MULTILINE)
    lines = []
    for command in commands:
        listed = dimguard(command, "--help").stdout
        for option, value in re.findall(r"^  (--\S+) (\S*)", listed, re.MULTILINE):
            words = value.split("|") if "|" in value else ["VALUE" if value else ""]
            lines += [f"{command} {option} {word}".strip() for word in words]
    assert_as_pinned("options.txt", lines)


@pytest.mark.usefixtures("lookup", "branch")
def test_json_keys_and_types():
    save_case("reshape_needs_multiple")
    save_case("count_depends_on_data")
    for name in ("decoder", "embedder"):
        save_model((RELEASED / "1.1" / f"{name}.onnxtxt").read_text(), f"{name}.onnx")
    save_shapes("n", 4, 3, 5)
    for n in (3, 4):
        save_inputs(f"in{n}", x=np.ones((n, 3), np.float32))
    lines = []
    for line, status in CALLS:
        subject = "failure" if status else line.split()[0]
        lines += [f"{subject} {each}" for each in json_types(report(*line.split(), status=status))]
    assert_as_pinned("json.txt", lines)
