"""Times robust PCA by `thinrank complete --outliers` against rpca and pyrpca, on one thread.

usage: python benches/peers/robust_pca.py PATH/TO/thinrank

Needs: pip install numpy scipy rpca pyrpca threadpoolctl
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from command import RUN_COUNT, Table, fit
from pyrpca import rpca_pcp_ialm
from rpca import RobustPCA
from threadpoolctl import threadpool_limits


def generate_video(random: np.random.Generator) -> tuple[Table, Table]:
    """Return 287 frames of 60 x 80 pixels with two moving objects, and their background of rank 2."""
    (y, x), frames = np.indices((60, 80)), np.arange(287)
    texture = 0.5 + 0.2 * np.sin(x / 7) * np.cos(y / 5)
    background = np.outer(1 + 0.1 * np.sin(frames / 20), texture) + np.outer(0.1 * np.cos(frames / 33), x / 80)
    disc = [(x - frame * 0.8 % 80) ** 2 + (y - 20) ** 2 < 64 for frame in frames]
    box = [(abs(x - 80 + frame * 0.5 % 80) < 6) & (abs(y - 42) < 8) for frame in frames]
    video = np.where(np.logical_or(disc, box).reshape(background.shape), 1.0, background)
    return video + 0.01 * random.normal(size=video.shape), background


def generate_corrupted_matrix(random: np.random.Generator) -> tuple[Table, Table]:
    """Return a 500 x 500 matrix of rank 10 with noise and 10% outliers, and its low-rank part."""
    truth = random.normal(size=(500, 10)) @ random.normal(size=(10, 500)) / 10**0.5
    outliers = (random.random(truth.shape) < 0.1) * random.uniform(-10, 10, truth.shape)
    return truth + outliers + 0.01 * random.normal(size=truth.shape), truth


def time_peer(separate: Callable[[], Table], run_count: int) -> tuple[float, Table]:
    """Return the least CPU time of `separate`, and the low-rank part that it returns."""
    seconds = []
    for _ in range(run_count):
        start = time.process_time()
        low_rank = separate()
        seconds.append(time.process_time() - start)
    return min(seconds), low_rank


def compare(command: str, name: str, table: Table, truth: Table, rank: int) -> None:
    def run_rpca() -> Table:
        peer = RobustPCA(n_components=rank, verbose=False).fit(table)
        return np.asarray(peer.low_rank_ + peer.mean_)

    def run_pyrpca() -> Table:
        return np.asarray(rpca_pcp_ialm(table, max(table.shape) ** -0.5, verbose=False)[0])

    with tempfile.TemporaryDirectory() as directory:
        arguments = [command, "complete", "--denoise", "--outliers", str(Path(directory, "sparse.npy"))]
        results = {
            "thinrank, rank given": fit([*arguments, f"--rank={rank}"], [table], "-o"),
            "thinrank": fit(arguments, [table], "-o"),
            "rpca, rank given": time_peer(run_rpca, RUN_COUNT),
            "pyrpca": time_peer(run_pyrpca, 1),
        }
    for solver, (seconds, low_rank) in results.items():
        print(f"{name:8}{solver:22}{seconds:8.3f} s, RMS error {np.sqrt(np.mean((low_rank - truth) ** 2)):.5f}")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    random = np.random.default_rng(0)
    with threadpool_limits(1):
        compare(sys.argv[1], "video", *generate_video(random), rank=2)
        compare(sys.argv[1], "matrix", *generate_corrupted_matrix(random), rank=10)


if __name__ == "__main__":
    main()
