"""Motion blur in a plain PyTorch data set: the three marked lines."""

import torch
from torch.utils.data import DataLoader, Dataset

import blur3d  # 1
from blur3d.jobs.demo import motorcycle


class Photographs(Dataset):
    def __init__(self) -> None:
        self.shot = motorcycle()
        self.blur = blur3d.MotionBlur(streak=(3, 15), p=0.5, seed=0)  # 2

    def __len__(self) -> int:
        return 8

    def __getitem__(self, index: int) -> torch.Tensor:
        image = self.blur(self.shot.picture.pixels)  # 3
        return torch.from_numpy(image).permute(2, 0, 1)


if __name__ == "__main__":
    for batch in DataLoader(Photographs(), batch_size=4, num_workers=2):
        print(tuple(batch.shape))
