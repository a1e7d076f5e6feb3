"""Runs the command on arrays, for the scripts that compare it with other tools."""

import json
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Table = NDArray[np.float64]
RUN_COUNT = 3


def fit(command_line: Sequence[str], tables: Sequence[Table], output: str) -> tuple[float, Table]:
    """The fastest fit's seconds on one thread, and what the option `output` writes."""
    with tempfile.TemporaryDirectory() as directory:
        inputs = [str(Path(directory, f"{number}.npy")) for number in range(len(tables))]
        for file, table in zip(inputs, tables, strict=True):
            np.save(file, table)
        result, report = Path(directory, "result.npy"), Path(directory, "report.json")
        arguments = [*command_line, *inputs, "--threads", "1", output, str(result), "--report", str(report)]
        seconds = []
        for _ in range(RUN_COUNT):
            subprocess.run(arguments, check=True, capture_output=True)
            seconds.append(json.loads(report.read_text())["fit_seconds"])
        return min(seconds), np.load(result)
