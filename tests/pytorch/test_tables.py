"""The tables that the C tests replay are what PyTorch does."""

import subprocess
import sys
from pathlib import Path

TABLES = Path(__file__).parents[1] / "tables"


def rows_in(folder: Path) -> dict[str, list[str]]:
    return {path.name: path.read_text().splitlines() for path in folder.glob("*.jsonl")}


def test_the_recorder_reproduces_the_tables(tmp_path: Path) -> None:
    subprocess.run([sys.executable, TABLES / "record.py", tmp_path / "tables"], check=True)
    assert rows_in(tmp_path / "tables") == rows_in(TABLES)
