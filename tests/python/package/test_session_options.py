"""What InferenceSession makes of ONNX Runtime's providers, SessionOptions and RunOptions."""

import re
import types

import numpy as np
import onnx
import onnxruntime
import pytest
from command import parse_model
from numpy.testing import assert_array_equal

import dimguard
from dimguard._library import native

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
NEGATE = parse_model("g (float[n] x) => (float[n] y) { y = Neg(x) }").SerializeToString()
FEED = {"x": np.ones(2, np.float32)}

pytestmark = pytest.mark.filterwarnings("error")


def session_options(**attributes):
    options = onnxruntime.SessionOptions()
    for name, value in attributes.items():
        setattr(options, name, value)
    return options


@pytest.mark.parametrize("make", [session_options, types.SimpleNamespace])
@pytest.mark.parametrize(
    ("count", "keywords", "threads"), [(3, {}, 3), (0, {}, None), (3, {"threads": 1}, 1)]
)
def test_the_thread_count(make, count, keywords, threads):
    options = make(intra_op_num_threads=count)
    session = dimguard.InferenceSession(NEGATE, options, **keywords)
    assert session.model._options.get("threads") == threads
    assert session.get_session_options() is options


def test_options_that_change_no_answer_are_passed_over():
    options = session_options(
        graph_optimization_level=onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL,
        execution_mode=onnxruntime.ExecutionMode.ORT_PARALLEL,
        enable_cpu_mem_arena=False,
        inter_op_num_threads=4,
    )
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    options.add_session_config_entry("session.set_denormal_as_zero", "0")
    options.add_session_config_entry("session.load_model_format", "ONNX")
    session = dimguard.InferenceSession(NEGATE, options, disabled_optimizers=[], enable_fallback=0)
    session.disable_fallback()
    assert_array_equal(session.run(None, FEED, onnxruntime.RunOptions())[0], [-1, -1])


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("session.set_denormal_as_zero", "1"),
        ("optimization.enable_gelu_approximation", "1"),
        ("session.load_model_format", "ORT"),
        ("session.model_external_initializers_file_folder_path", "elsewhere"),
    ],
)
def test_an_entry_that_would_change_answers_is_refused_by_name(key, value):
    options = session_options()
    options.add_session_config_entry(key, value)
    with pytest.raises(dimguard.UnsupportedError, match=re.escape(f"{key}={value}")):
        dimguard.InferenceSession(NEGATE, options)


@pytest.mark.parametrize(
    ("name", "value"), [("optimized_model_filepath", "fast.onnx"), ("enable_profiling", True)]
)
def test_an_option_that_asks_for_a_file_is_refused_by_name(name, value):
    with pytest.raises(dimguard.UnsupportedError, match=name):
        dimguard.InferenceSession(NEGATE, session_options(**{name: value}))


def test_arguments_that_are_refused():
    with pytest.raises(dimguard.UnsupportedError, match="read_config_from_model"):
        dimguard.InferenceSession(NEGATE, read_config_from_model=1)
    with pytest.raises(TypeError, match="no option 'dim'"):
        dimguard.InferenceSession(NEGATE, dim={"n": 2})
    with pytest.raises(TypeError, match="sess_options"):
        dimguard.InferenceSession(NEGATE, [CPU])


def test_terminate_stops_calls_until_it_is_cleared():
    session, options = dimguard.InferenceSession(NEGATE), onnxruntime.RunOptions()
    options.terminate = True
    with pytest.raises(dimguard.Error, match="terminate") as raised:
        session.run(None, FEED, options)
    assert raised.value.kind == "cancelled"
    options.terminate = False
    assert_array_equal(session.run(None, FEED, run_options=options)[0], [-1, -1])


def test_run_options_that_could_hold_an_adapter_are_refused():
    graph = "g (float[n] x, float[1] w) => (float[n] y) <float[1] w = {2}> { y = Mul(x, w) }"
    session = dimguard.InferenceSession(parse_model(graph).SerializeToString())
    with pytest.raises(dimguard.UnsupportedError, match="add_active_adapter"):
        session.run(None, FEED, onnxruntime.RunOptions())


@pytest.mark.parametrize(
    "arguments",
    [
        (None, None),
        ([], None),
        ([CPU], [{"arena_extend_strategy": "kSameAsRequested"}]),
        (((CPU, {}),), None),
    ],
)
def test_the_cpu_provider_is_reported_alike(arguments):
    ours = dimguard.InferenceSession(NEGATE, None, *arguments)
    theirs = onnxruntime.InferenceSession(NEGATE, None, *arguments)
    assert ours.get_providers() == theirs.get_providers()
    assert ours.get_provider_options() == theirs.get_provider_options()


@pytest.mark.parametrize("providers", [CPU, ["AzureExecutionProvider"], [CPU, CUDA]])
def test_providers_that_mean_the_cpu(providers):
    assert dimguard.InferenceSession(NEGATE, providers=providers).get_providers() == [CPU]


@pytest.mark.parametrize("provider", ["OpenVINOExecutionProvider", (CUDA, {"device_id": 63})])
def test_a_provider_that_cannot_be_had_is_passed_over_with_a_warning(provider):
    with pytest.warns(UserWarning, match=r"passes over \w+ExecutionProvider") as warned:
        session = dimguard.InferenceSession(NEGATE, providers=[provider])
    assert [each.filename for each in warned] == [__file__]
    assert session.get_providers() == [CPU]
    assert_array_equal(session.run(None, FEED)[0], [-1, -1])


@pytest.mark.parametrize("arguments", [([CPU], []), ([(CPU,)], None), ([3], None), ([CPU], [3])])
def test_malformed_providers(arguments):
    with pytest.raises(dimguard.DeclarationError, match="providers"):
        dimguard.InferenceSession(NEGATE, None, *arguments)


def test_the_cuda_provider_chooses_a_gpu_until_the_providers_are_set_again(monkeypatch):
    monkeypatch.setattr(native, "expect_device", lambda name: None)
    providers = [(CUDA, {"device_id": 63, "use_tf32": 1}), CPU]
    session = dimguard.InferenceSession(NEGATE, providers=providers, dims={"n": (1, 2)})
    assert session.get_provider_options() == {CUDA: {"device_id": "63", "use_tf32": "1"}, CPU: {}}
    with pytest.raises(dimguard.DeviceError):
        session.run(None, FEED)
    session.set_providers([CPU])
    assert session.get_providers() == [CPU]
    assert_array_equal(session.run(None, FEED)[0], [-1, -1])
    with pytest.raises(dimguard.ConstraintViolationError):
        session.run(None, {"x": [1, 2, 3]})


def test_the_device_keyword_wins():
    assert dimguard.InferenceSession(NEGATE, None, [CUDA], device="cpu").get_providers() == [CPU]
    session = dimguard.InferenceSession(NEGATE, None, [CPU], target="cuda:sm_90")
    assert session.get_providers() == [CUDA, CPU]


WEIGHTED = parse_model("""g (float[2] x, bool c) => (float[2] y, float[2] direct)
    <float[2] w = {1, 1}, float[2] direct = {1, 1}> {
    constant = Constant <value = float[2] {1, 1}> ()
    leaky = LeakyRelu <alpha = 0.5> (x)
    sum = Sum(leaky, w, constant)
    y = If(c) <
        then_branch = a () => (float[2] t) <float[2] inner = {1, 1}> { t = Add(sum, inner) },
        else_branch = b () => (float[2] e) { e = Neg(sum) }>
}""")
WEIGHTED_FEED = FEED | {"c": np.array(True)}
OTHER_WEIGHT = np.float32([7, 7])
OTHER_VALUE = onnxruntime.OrtValue.ortvalue_from_numpy(OTHER_WEIGHT)


def answers(session_class, options):
    return np.array(session_class("weighted.onnx", options).run(None, WEIGHTED_FEED)).tolist()


@pytest.fixture
def weighted():
    """Saves it with `w` in a file of its own, and gives its answers."""
    model = onnx.ModelProto.FromString(WEIGHTED.SerializeToString())
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.ones(2, np.float32), "w"))
    onnx.save(model, "weighted.onnx", save_as_external_data=True, location="w", size_threshold=0)
    return [[4, 4], [1, 1]]


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        *(
            ("add_initializer", (name, OTHER_VALUE))
            for name in ["w", "direct", "constant", "inner"]
        ),
        ("add_external_initializers", (["w"], [OTHER_VALUE])),
        ("add_external_initializers_from_files_in_memory", (["w"], [OTHER_WEIGHT], [8])),
    ],
)
def test_a_replaced_weight_is_refused_by_name(weighted, method, arguments):
    options = session_options(
        graph_optimization_level=onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    )
    getattr(options, method)(*arguments)
    assert answers(onnxruntime.InferenceSession, options) != weighted
    with pytest.raises(dimguard.UnsupportedError, match=f"option {method} is not supported"):
        dimguard.InferenceSession("weighted.onnx", options)


def test_the_search_for_replaced_weights_leaves_no_trace(weighted, monkeypatch, capfd):
    options, original = session_options(), onnxruntime.InferenceSession
    options.add_initializer("of another model", OTHER_VALUE)
    monkeypatch.setattr(onnxruntime, "InferenceSession", dimguard.InferenceSession)
    for _ in range(2):
        assert answers(dimguard.InferenceSession, options) == weighted
    assert capfd.readouterr() == ("", "")
    assert answers(original, options) == weighted
