"""With one seed, loaders give PyTorch's batches and leave its generator where PyTorch leaves it."""

import importlib
import random

import numpy as np
import pytest

import rushlight

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize(
    "text",
    [
        "DataLoader(rows, 4, True)",
        "DataLoader(rows, 4, True, drop_last=True, generator=g)",
        "DataLoader(random_split(rows, [0.7, 0.3])[0], 5, True)",
        "DataLoader(rows, 4, sampler=RandomSampler(rows, True, 70))",
        "DataLoader(rows, 4, sampler=RandomSampler(rows, False, 30, g))",
        "DataLoader(rows, 4, sampler=SubsetRandomSampler([1, 5, 7, 8, 9]))",
        "DataLoader(rows, 4, sampler=WeightedRandomSampler(range(21), 9))",
        "DataLoader(rows, 4, sampler=DistributedSampler(rows, 4, 3, seed=2))",
        "DataLoader(rows, 4, sampler=DistributedSampler(rows, 4, 1, False, drop_last=True))",
        "DataLoader(rows, None, sampler=BatchSampler(RandomSampler(rows), 4, False))",
        "DataLoader(draws, 2, True, num_workers=2)",
        "DataLoader(draws, 2, True, num_workers=3, persistent_workers=True)",
    ],
)
def test_loader(text):
    def program(t):
        class Draws:
            def __getitem__(self, i):
                return i, t.randint(99, ()), random.random(), np.random.rand(2), np.int16(i)

            def __len__(self):
                return 7

        t.manual_seed(3)
        data, g = importlib.import_module(f"{t.__name__}.utils.data"), t.Generator().manual_seed(5)
        loader = eval(text, {**vars(data), "g": g, "rows": data.TensorDataset(t.arange(21)), "draws": Draws()})
        batches = [[(str(x.dtype), x.tolist()) for x in batch] for _ in range(2) for batch in loader]
        return len(loader), batches, t.rand(()).item(), t.rand((), generator=g).item()

    assert program(rushlight) == program(torch)
