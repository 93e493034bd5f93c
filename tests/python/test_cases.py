"""Graphs with known verdicts, judged against ONNX Runtime at every declared size."""

import pytest
from command import CASES, DIMGUARD
from judge import judge


@pytest.mark.parametrize("case", sorted(CASES.glob("*.onnxtxt")), ids=lambda case: case.stem)
def test_case(case, tmp_path):
    judge(str(DIMGUARD), case.read_text(), tmp_path)
