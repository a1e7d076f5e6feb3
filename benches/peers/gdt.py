"""Compares `thinrank demix` with scikit-learn's randomized SVD, and scores `thinrank bicluster`.

usage: python benches/peers/gdt.py PATH/TO/thinrank PATH/TO/gdt [--classes TABLE LABELS]

`gdt` is the benchmark of that name, which simulates the movies. Needs numpy and scikit-learn.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits

Array = NDArray[np.floating]
FRAMES, HEIGHT, WIDTH, NEURONS = 559, 135, 131, 50
SEEDS = 5


def simulate_movie(generator: str, seed: int) -> tuple[Array, Array, Array]:
    """The movie (frames by pixels), the footprints and the traces (one row for each neuron)."""
    raw = subprocess.run([generator, "movie", str(seed)], capture_output=True, check=True).stdout
    ends = np.cumsum([FRAMES, NEURONS]) * HEIGHT * WIDTH
    movie, footprints, traces = np.split(np.frombuffer(raw, "<f4"), ends)
    return movie.reshape(FRAMES, -1), footprints.reshape(NEURONS, -1), traces.reshape(FRAMES, -1).T


def run_command(command: str, directory: Path, *options: object) -> float:
    """Runs the command in `directory`, and returns the seconds of its fit."""
    line = [command, *map(str, options), "--threads", "1", "--report", "report.json"]
    subprocess.run(line, cwd=directory, capture_output=True, check=True)
    return float(json.loads((directory / "report.json").read_text())["fit_seconds"])


def time_randomized_svd(centred: Array) -> float:
    start = time.perf_counter()
    randomized_svd(centred, NEURONS, random_state=0)
    return time.perf_counter() - start


def compute_correlations(planted: Array, found: Array) -> Array:
    return np.corrcoef(planted, found)[:NEURONS, NEURONS:]


def score_demix(command: str, generator: str, directory: Path) -> bool:
    """A neuron counts as found if one output has both its footprint and its trace at 0.9."""
    options = "demix movie.npy --frame-rate 8.64 --rank 50 --rows 100 --cols 3000 -o traces.npy"
    options += " --footprints footprints.npy --precision"
    recalls, actual, peer_best = [], {"f32": np.inf, "f64": np.inf}, {"f32": np.inf, "f64": np.inf}
    for seed in range(SEEDS):
        movie, footprints, traces = simulate_movie(generator, seed)
        np.save(directory / "movie.npy", movie.reshape(FRAMES, HEIGHT, WIDTH))
        for precision, dtype in (("f64", np.float64), ("f32", np.float32)):
            seconds = run_command(command, directory, *options.split(), precision)
            actual[precision] = min(actual[precision], seconds)
            seconds = time_randomized_svd((movie - movie.mean(0)).astype(dtype))
            peer_best[precision] = min(peer_best[precision], seconds)
            similarity = np.minimum(
                compute_correlations(footprints, np.load(directory / "footprints.npy")),
                compute_correlations(traces, np.load(directory / "traces.npy").T),
            ).max(1)
            recalls.append(float(np.mean(similarity > 0.9)))
        print(f"seed {seed}: {recalls[-1]:.0%} found, the worst at {similarity.min():.3f}")
    for precision, seconds in actual.items():
        peer = peer_best[precision]
        print(f"{precision}: {seconds:.3f} s, randomized_svd {peer:.3f} s: {peer / seconds:.1f}x")
    return min(recalls) >= 0.9 and all(actual[key] <= peer_best[key] for key in actual)


def score_bicluster(command: str, table: Path, labels: Path, directory: Path) -> None:
    """Classifies each row from its three scores, leaving that row out."""
    classes = labels.read_text().splitlines()[1:]
    run_command(command, directory, "bicluster", table.resolve(), "--rank", 3, "-o", "scores.npy")
    scores = np.load(directory / "scores.npy")
    for model in (LinearDiscriminantAnalysis(), KNeighborsClassifier(1)):
        correct = cross_val_score(model, scores, classes, cv=LeaveOneOut()).sum()
        print(f"{type(model).__name__}: {correct:.0f} of {len(classes)} rows in their class")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", type=Path)
    parser.add_argument("generator")
    parser.add_argument("--classes", nargs=2, type=Path, metavar=("TABLE", "LABELS"))
    arguments = parser.parse_args()
    command = str(arguments.command.resolve())
    with tempfile.TemporaryDirectory() as directory, threadpool_limits(1):
        met = score_demix(command, arguments.generator, Path(directory))
        if arguments.classes:
            table, labels = arguments.classes
            score_bicluster(command, table, labels, Path(directory))
    sys.exit(not met)


if __name__ == "__main__":
    main()
