"""The first few of the random graphs that `./dev fuzz graphs` goes on with."""

import pytest
from random_graphs import compare


@pytest.mark.parametrize("seed", range(12))
def test_compiled_eager_and_onnx_runtime_agree(seed):
    compare(seed)
