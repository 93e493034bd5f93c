"""Small zoo models after ONNX Runtime's own optimisers and quantisers have rewritten them."""

import numpy as np
import onnx
import onnxruntime
import pytest
from catalogue import ZOO, exported_path
from onnx_models import assert_matches_onnx_runtime, zoo_calls
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.optimizer import optimize_model

pytestmark = pytest.mark.conformance

RESULT = "rewritten.onnx"


def optimised(path, _sizes):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = RESULT
    onnxruntime.InferenceSession(path, options)


def halved(path, _sizes):
    model = optimize_model(str(path), opt_level=0)
    model.convert_float_to_float16(keep_io_types=True)
    model.save_model_to_file(RESULT)


def quantised_dynamically(path, sizes):
    quantization.quantize_dynamic(path, "int8.onnx", weight_type=quantization.QuantType.QUInt8)
    optimised("int8.onnx", sizes)


def quantised_statically(path, sizes):
    class Examples(quantization.CalibrationDataReader):
        calls = iter(zoo_calls(onnxruntime.InferenceSession(path), sizes, 50))

        def get_next(self):
            return next(self.calls, None)

    kind = quantization.QuantType.QUInt8
    form = quantization.QuantFormat.QOperator
    quantization.quantize_static(path, RESULT, Examples(), form, None, False, False, kind, kind)


def in_four_bits(path, _sizes, **options):
    quantiser = MatMulNBitsQuantizer(onnx.load(path), block_size=16, **options)
    quantiser.process()
    quantiser.model.save_model_to_file(RESULT)


def with_four_bit_tables(path, sizes):
    axes = (("MatMul", 0), ("Gather", 1))
    in_four_bits(path, sizes, op_types_to_quantize=("MatMul", "Gather"), quant_axes=axes)


def with_four_bit_weights(path, sizes):
    in_four_bits(path, sizes, is_symmetric=True, quant_format=quantization.QuantFormat.QDQ)


HALF = 4 * np.finfo(np.float16).eps
ONE_STEP = 2 / 255  # A value that lies near a tie may round either way.


@pytest.mark.parametrize(
    ("name", "rewrite", "op", "tolerance"),
    [
        ("gpt2", optimised, "FastGelu", 1e-4),
        ("resnet", optimised, "FusedConv", 1e-4),
        ("bert", halved, "SkipLayerNormalization", HALF),
        ("llama", quantised_dynamically, "DynamicQuantizeMatMul", ONE_STEP),
        ("vit", quantised_statically, "QLinearSoftmax", ONE_STEP),
        ("llama", with_four_bit_tables, "GatherBlockQuantized", 1e-4),
        ("bert", with_four_bit_weights, "DequantizeLinear", 1e-4),
    ],
)
def test_rewritten_model(name, rewrite, op, tolerance):
    rewrite(exported_path(name, "script", small=True), ZOO[name].small)
    assert op in {node.op_type for node in onnx.load(RESULT).graph.node}
    assert_matches_onnx_runtime(RESULT, ZOO[name].small, 50, tolerance)
