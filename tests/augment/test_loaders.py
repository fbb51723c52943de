"""Fresh and repeatable draws in real data loaders."""

import subprocess
import sys

import pytest

from blur3d import DepthBlur

PROGRAM = """
import sys, albumentations as A, numpy as np, torch
from torch.utils.data import DataLoader
from blur3d import DepthBlur
from blur3d.augment import MBA, albumentations

class Draws(torch.utils.data.Dataset):
    def __init__(self):
        self.plain = DepthBlur(p=1, seed=5), DepthBlur(p=1)
        self.pipelines = [A.Compose([albumentations.Blur(MBA(p=1))], seed=s) for s in (6, None)]
    def __len__(self):
        return 4
    def __getitem__(self, index):
        for pipeline in self.pipelines:
            pipeline(image=np.zeros((4, 4, 3), np.uint8))
        draws = [t.draw() for t in self.plain] + [p[0].params["draw"] for p in self.pipelines]
        return torch.tensor([draw.seed for draw in draws])

if __name__ == "__main__":
    for context in sys.argv[1:]:
        draws = Draws()
        first = draws[0]
        loader = DataLoader(draws, 2, num_workers=2, multiprocessing_context=context)
        print(*torch.cat([first[None], *loader, *loader]).T.flatten().tolist())
"""


@pytest.mark.slow
def test_each_worker_and_epoch_draws_anew_and_a_seed_repeats_the_run(tmp_path):
    (tmp_path / "train.py").write_text(PROGRAM)
    lines = subprocess.check_output(
        [sys.executable, tmp_path / "train.py", "fork", "spawn"], text=True
    )
    forked, spawned = (line.split() for line in lines.splitlines())
    assert len(set(forked)) == len(set(spawned)) == 4 * 9
    for start, seeded in zip(range(0, 36, 9), (True, False, True, False), strict=True):
        shared = [a == b for a, b in zip(forked, spawned, strict=True)][start : start + 9]
        assert shared == [seeded] * 9


@pytest.mark.parametrize("rank", ["1", "2"])
def test_ranks_of_one_job_draw_apart(monkeypatch, rank):
    first = DepthBlur(p=1, seed=0).draw()
    monkeypatch.setenv("RANK", rank)
    assert DepthBlur(p=1, seed=0).draw() != first
