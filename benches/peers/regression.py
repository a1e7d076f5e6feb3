"""Times `thinrank regress` against abess and scikit-learn, on one thread.

usage: python benches/peers/regression.py PATH/TO/thinrank [DIRECTORY...]

It generates the timing problems of Yu, Gupta and Kolar (2020), at each scale factor zeta. Each
DIRECTORY holds x.csv and y.csv, and is fitted with default settings.
Needs: pip install numpy scikit-learn abess
"""

import sys
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from abess import MultiTaskRegression
from command import RUN_COUNT, Table, fit
from sklearn.linear_model import MultiTaskLasso, MultiTaskLassoCV
from threadpoolctl import threadpool_limits


def time_thinrank(command: str, x: Table, y: Table, *flags: str) -> tuple[float, Table]:
    """Return the fastest fit's time in seconds, and its coefficients."""
    return fit([command, "regress", *flags], [x, y], "--coef")


def time_peer(peer: Any, x: Table, y: Table) -> float:
    """Return the fastest fit's time in seconds. Repeats stop after one second in total."""
    seconds: list[float] = []
    while len(seconds) < RUN_COUNT and sum(seconds) < 1:
        start = time.perf_counter()
        peer.fit(x, y)
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def compare_on_generated_data(command: str, zeta: int) -> None:
    root, random = int(zeta**0.5), np.random.default_rng(zeta)
    n, p, k, rank, rows = 50 * zeta, 100 * zeta, 50 * root, 8 * root, 10 * zeta
    truth = np.zeros((p, k))
    factors = random.normal(size=(rows, rank)) @ random.normal(size=(rank, k))
    truth[random.choice(p, rows, replace=False)] = factors
    x = random.normal(size=(n, p))
    y = x @ truth + random.normal(size=(n, k))
    seconds, theta = time_thinrank(command, x, y, "--no-intercept", f"--rank={rank}", f"--rows={2 * rows}")
    error = np.linalg.norm(theta - truth)
    print(f"zeta {zeta}: {seconds * 1e3:.2f} ms")
    penalty = (np.sqrt(k) + np.sqrt(2 * np.log(p))) / np.sqrt(n)
    for name, peer in (
        ("abess", MultiTaskRegression(support_size=[2 * rows], fit_intercept=False)),
        ("MultiTaskLasso", MultiTaskLasso(penalty, fit_intercept=False)),
    ):
        time_ratio = time_peer(peer, x, y) / seconds
        fitted = peer.coef_ if peer.coef_.shape == truth.shape else peer.coef_.T
        error_ratio = np.linalg.norm(fitted - truth) / error
        print(f"  {name}: {time_ratio:.1f} times as long, {error_ratio:.1f} times the error")


def compare_on_csv_data(command: str, directory: Path) -> None:
    x, y = (np.loadtxt(directory / f"{name}.csv", delimiter=",", skiprows=1, ndmin=2) for name in "xy")
    x, y = x[:, x.std(0) > 0], y / y.std(0)
    seconds, _ = time_thinrank(command, x, y)
    peer_seconds = time_peer(MultiTaskLassoCV(alphas=30, max_iter=500), (x - x.mean(0)) / x.std(0), y)
    print(f"{directory.name}: {seconds * 1e3:.1f} ms; MultiTaskLassoCV {peer_seconds / seconds:.0f} times as long")


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for zeta in (1, 5, 10, 20):
            compare_on_generated_data(sys.argv[1], zeta)
        for directory in sys.argv[2:]:
            compare_on_csv_data(sys.argv[1], Path(directory))


if __name__ == "__main__":
    main()
