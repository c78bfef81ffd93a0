"""Objects whose pickles go between releases, and to and from PyTorch, each with a use that shows it is whole.

Run as `pickled.py save FILE` or `pickled.py use FILE`, under Rushlight's launcher or under PyTorch.
"""

import sys

if __name__ == "__main__":
    import torch
else:
    import rushlight as torch

nn, schedulers = torch.nn, torch.optim.lr_scheduler


def stepped(kind, *args, **options):
    scheduler = kind(torch.optim.SGD([nn.Parameter(torch.ones(1))], lr=0.1, momentum=0.9), *args, **options)
    rates(scheduler)
    return scheduler


def rates(scheduler):
    return [(scheduler.optimizer.step(), scheduler.step(), scheduler.get_last_lr()[0])[2] for _ in range(3)]


def make():
    torch.manual_seed(0)
    return {
        "generator": torch.Generator().manual_seed(3),
        "lazy": nn.Sequential(nn.LazyLinear(2), nn.LazyBatchNorm1d()),
        "compiled": torch.compile(nn.Linear(3, 2), backend="eager"),
        "spectral": nn.utils.spectral_norm(nn.Linear(3, 2)),
        "cyclic": stepped(schedulers.CyclicLR, 0.01, 0.1, 2, mode="exp_range", gamma=0.9),
        "averaging": stepped(torch.optim.swa_utils.SWALR, 0.05),
    }


def use(objects):
    torch.manual_seed(1)
    x = torch.arange(6.0).view(2, 3)
    numbers = torch.rand(1, generator=objects["generator"]).tolist()
    for name in "lazy", "compiled", "spectral":
        model = objects[name]
        model = getattr(model, "_orig_mod", model) if name == "compiled" else model
        model.load_state_dict(model.state_dict())
        numbers.append(model(x)[0, 0].item())
    assert type(objects["lazy"][0]) is nn.Linear and type(objects["compiled"]).__name__ == "OptimizedModule"
    return [round(number, 4) for number in numbers + rates(objects["cyclic"]) + rates(objects["averaging"])]


if __name__ == "__main__":
    if sys.argv[1] == "save":
        torch.save(make(), sys.argv[2])
    else:
        print(use(torch.load(sys.argv[2], weights_only=False)))
