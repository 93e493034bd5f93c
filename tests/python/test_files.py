"""Inputs as people save them give the same result as clean ones."""

import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import dimguard, refusal, save_inputs, save_model

IDS = np.arange(6).reshape(2, 3)
WEIGHT = np.array([[1, 2, 3], [0.5, 0.25, -1]], np.float32)


def notices_of_a_right_run(model, inputs):
    done = dimguard("run", model, inputs, "--out", "out")
    answer = np.load("out/0/output_0.npy")
    assert answer.dtype == np.float32
    np.testing.assert_array_equal(answer, IDS**2 * WEIGHT)
    return done.stderr.splitlines()


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_of_any_version_order_and_byte_order(lookup, version):
    arrays = {"ids": np.asfortranarray(IDS), "weight": np.asfortranarray(WEIGHT).astype(">f4")}
    Path("in").mkdir()
    for name, array in arrays.items():
        with Path(f"in/{name}.npy").open("wb") as file:
            np.lib.format.write_array(file, array, version)
    assert notices_of_a_right_run(lookup, "in/") == []


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(lookup, save):
    save("in.npz", weight=WEIGHT, ids=IDS)
    assert notices_of_a_right_run(lookup, "in.npz") == []


def test_default_dtypes_are_converted_and_extras_unused_with_a_notice(lookup):
    np.savez("in.npz", ids=IDS.astype(">i4"), weight=WEIGHT.astype(float), labels=[None])
    assert notices_of_a_right_run(lookup, "in.npz") == [
        "note: ids.npy in in.npz was converted from int32 to int64",
        "note: labels.npy in in.npz is not an input of the model, and is not used",
        "note: weight.npy in in.npz was converted from float64 to float32",
    ]


def test_a_notice_cannot_steer_the_terminal(lookup):
    np.savez("in.npz", ids=IDS, weight=WEIGHT, **{"a\u202eb": [1]})
    [notice] = notices_of_a_right_run(lookup, "in.npz")
    assert notice.startswith(r"note: a\xe2\x80\xaeb.npy")


@pytest.mark.parametrize(
    "tensors",
    [[("", IDS), ("", WEIGHT)], [("weight", WEIGHT), ("ids", IDS)]],
    ids=["bare", "named"],
)
def test_onnx_test_data(lookup, tensors):
    Path("in").mkdir()
    for k, (name, array) in enumerate(tensors):
        onnx.save_tensor(onnx.numpy_helper.from_array(array, name), f"in/input_{k}.pb")
    assert notices_of_a_right_run(lookup, "in") == []
    Path("in/input_1.pb").unlink()
    assert (
        "input_1.pb is missing" in refusal("run", lookup, "in", "--out", "o", status=1)["message"]
    )


def test_one_array_serves_a_model_of_one_input():
    model = save_model("g (float[n, m] x) => (float[n, m] y) { y = Neg(x) }")
    np.save("any.npy", WEIGHT)
    np.savez("unnamed.npz", WEIGHT)
    dimguard("run", model, "any.npy", "unnamed.npz", "--out", "out")
    for k in range(2):
        np.testing.assert_array_equal(np.load(f"out/{k}/output_0.npy"), -WEIGHT)


def bad_input(damage):
    folder = save_inputs("in", ids=IDS, weight=WEIGHT)
    weight = Path("in/weight.npy")
    np.savez("in.npz", ids=IDS, weight=WEIGHT)
    archive = Path("in.npz").read_bytes()
    match damage:
        case "misnamed":
            weight.rename("in/weights.npy")
        case "objects":
            np.save(weight, np.array([{}]))
        case "pickle":
            weight.write_bytes(pickle.dumps(WEIGHT))
        case "cut":
            weight.write_bytes(weight.read_bytes()[:-1])
        case "huge":
            np.save(weight, WEIGHT.astype(float) * 1e300)
        case "cut.npz":
            Path(damage).write_bytes(archive[:-30])
        case "flipped.npz":
            Path(damage).write_bytes(archive.replace(WEIGHT.tobytes(), (-WEIGHT).tobytes()))
        case "unnamed.npz":
            np.savez(damage, IDS, WEIGHT)
        case "text.npz":
            Path(damage).write_text("1, 2, 3")
        case "torch.npz":
            with zipfile.ZipFile(damage, "w") as saved:
                saved.writestr("archive/data.pkl", pickle.dumps(WEIGHT))
        case "surplus" | "repeated":
            folder = save_inputs(damage)
            for k in range(3 if damage == "surplus" else 2):
                onnx.save_tensor(onnx.numpy_helper.from_array(IDS, "ids"), f"{damage}/input_{k}.pb")
    return damage if damage.endswith(".npz") else folder


@pytest.mark.parametrize(
    ("damage", "status", "said"),
    [
        ("misnamed", 1, "lacks the input weight; it holds ids, weights"),
        ("objects", 3, "pickled"),
        ("pickle", 3, "pickled"),
        ("cut", 3, "in/weight.npy is not a valid .npy array: it is cut short"),
        ("huge", 1, "does not fit the model's float32"),
        ("absent.npz", 3, "cannot read absent.npz"),
        ("cut.npz", 3, "cut short"),
        ("flipped.npz", 3, "checksum"),
        ("unnamed.npz", 1, "it holds arr_0, arr_1"),
        ("text.npz", 3, "is not a folder, an .npz file or an .npy file"),
        ("torch.npz", 3, "pickled Python objects"),
        ("surplus", 1, "input_2.pb is one too many"),
        ("repeated", 1, "a second tensor for the input ids"),
    ],
)
def test_bad_inputs_are_refused_with_their_cause(lookup, damage, status, said):
    error = refusal("run", lookup, bad_input(damage), "--out", "out", status=status)
    assert said in error["message"]
    assert not Path("out").exists()


def test_a_folder_in_the_place_of_one_output_stops_them_all(lookup):
    Path("out/0/output_1.npy").mkdir(parents=True)
    refusal("run", lookup, save_inputs("in", ids=IDS, weight=WEIGHT), "--out", "out", status=4)
    assert [path.name for path in Path("out/0").iterdir()] == ["output_1.npy"]


def test_a_link_or_a_pipe_is_written_through_and_not_replaced(branch):
    Path("link.csv").symlink_to("target.csv")
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    line = ["guards", branch, "--dim", "n=7", "--stream", "uniform", "--calls", 1, "--save-shapes"]
    dimguard(*line, "link.csv")
    dimguard(*line, "pipe")
    assert Path("target.csv").read_bytes() == os.read(reader, 100) == b"n\n7\n"
    os.close(reader)


def test_no_output_replaces_an_input():
    model = save_model("g (float[n] output_0) => (float[n] y) { y = Neg(output_0) }")
    np.save("a.npy", WEIGHT[0])
    np.save("b.npy", WEIGHT[1])
    dimguard("run", model, "a.npy", "b.npy", "--out", "o")
    Path("linked").mkdir()
    Path("linked/output_0.npy").symlink_to("../o/1/output_0.npy")
    for inputs in ["o/1/output_0.npy", "./o/0/output_0.npy"], ["o/1", "o/0"], ["b.npy", "linked"]:
        assert "an input" in refusal("run", model, *inputs, "--out", "o", status=2)["message"]
    refusal("guards", model, "o/0", "--html", "o/0/output_0.npy", status=2)
    recording = os.environ | {"DIMGUARD_RECORD": "a.npy"}
    dimguard("run", model, "a.npy", "--out", "new", status=2, env=recording)
    assert not Path("new").exists()
    dimguard("run", model, "a.npy", "o/0", "o/1", "--out", "new")
    for k, wanted in enumerate([-WEIGHT[0], *WEIGHT]):
        np.testing.assert_array_equal(np.load(f"new/{k}/output_0.npy"), wanted)


@pytest.mark.parametrize("name", ["./h", "here/h", "link"])
def test_two_outputs_may_not_be_one_new_file(branch, name):
    Path("here").symlink_to(".")
    Path("link").symlink_to("h")
    line = ["guards", branch, "--dim", "n=7", "--stream", "uniform", "--save-shapes", "h"]
    assert "two things" in refusal(*line, "--html", name, status=2)["message"]
    dimguard(*line, status=2, env=os.environ | {"DIMGUARD_RECORD": name})
    assert not Path("h").exists()
