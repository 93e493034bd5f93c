"""What `info` says of a file's metadata."""

from pathlib import Path

import onnx
from command import dimguard, parse_model, report, save_model

NEGATE = "negate (float[n] x) => (float[n] y) { y = Neg(x) }"


def with_metadata(custom, **fields):
    model = parse_model(NEGATE)
    model.MergeFrom(onnx.ModelProto(**fields))
    for key, value in custom:
        model.metadata_props.add(key=key, value=value)
    return model


def test_every_field():
    model = with_metadata(
        [("labels", "0"), ("author", "Zoë"), ("labels", "cat,dog")],
        producer_name="a tool",
        producer_version="2.1",
        domain="org.example",
        model_version=0,
        doc_string="Negates",
        graph=onnx.GraphProto(doc_string="One node"),
    )
    assert report("info", save_model(model))["metadata"] == {
        "producer": "a tool",
        "producer_version": "2.1",
        "domain": "org.example",
        "version": 0,
        "description": "Negates",
        "graph_name": "negate",
        "graph_description": "One node",
        "custom": {"labels": "cat,dog", "author": "Zoë"},
    }
    assert dimguard("info", "model.onnx").stdout.splitlines()[4:-1] == [
        "name         negate",
        "producer     a tool 2.1",
        "domain       org.example",
        "version      0",
        "description  Negates",
        "             One node",
        "metadata     labels: cat,dog",
        "             author: Zoë",
    ]


def test_a_file_with_none_and_an_artifact():
    found = report("info", save_model(NEGATE))["metadata"]
    assert {key: value for key, value in found.items() if value != ""} == {
        "graph_name": "negate",
        "version": None,
        "custom": {},
    }
    dimguard("compile", "model.onnx", "-o", "saved")
    assert report("info", "saved")["metadata"] is None


def test_odd_text_stays_text_and_only_json_has_all_of_a_long_one():
    steering = "\x1b[2J\nunsupported  Conv\u202e"
    custom = [(steering, '"\\'), ("bytes", "a\0bQQc"), ("vocabulary", "中" * 9000)]
    data = with_metadata(custom, producer_name=steering).SerializeToString()
    Path("model.onnx").write_bytes(data.replace(b"QQ", b"\xff\xfe"))
    found = report("info", "model.onnx")["metadata"]
    assert found["producer"] == steering
    assert found["custom"] == dict(custom) | {"bytes": "a\ufffdb\ufffd\ufffdc"}
    lines = dimguard("info", "model.onnx").stdout.split("\n")
    assert all(line.isprintable() and len(line) < 100 for line in lines)
    assert lines[5] == r"producer     \x1b[2J\x0aunsupported  Conv\xe2\x80\xae"
    assert lines[8] == f"             vocabulary: {'中' * 60}..."
