"""torch.load under libFuzzer, through atheris: python fuzz_checkpoint.py CORPUS -max_total_time=60

An input is a whole file or, if it starts with "P", the pickle of an otherwise sound archive, so that mutations get past
the checksums. Loading may refuse it, but must not crash or hang, and each tensor that it returns must be readable.
"""

import collections
import contextlib
import io
import resource
import sys
import warnings
import zipfile
from pathlib import Path

import atheris

with atheris.instrument_imports():
    import rushlight as torch
    import rushlight.serialization


def saved(value, **options):
    file = io.BytesIO()
    torch.save(value, file, **options)
    return file.getvalue()


base = torch.arange(24.0).view(2, 3, 4)
STATE = collections.OrderedDict(
    base=base, view=base[1, ::2].T, weight=torch.nn.Parameter(torch.ones(2)), rest=[torch.Size([2]), torch.int8, {1.5}]
)
with zipfile.ZipFile(io.BytesIO(saved(STATE))) as archive:
    RECORDS = {name: archive.read(name) for name in archive.namelist()}
(PICKLE,) = (name for name in RECORDS if name.endswith("data.pkl"))


def around(pickled):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in {**RECORDS, PICKLE: pickled}.items():
            archive.writestr(name, content)
    return file.getvalue()


def load(data):
    try:
        found = torch.load(io.BytesIO(around(data[1:]) if data[:1] == b"P" else data))
    except Exception:
        return
    for value in found.values() if isinstance(found, dict) else [found]:
        if isinstance(value, torch.Tensor) and value.numel() < 1 << 20:
            with contextlib.suppress(RuntimeError):
                value.clone()


corpus = Path(sys.argv[1])
corpus.mkdir(exist_ok=True)
for number, seed in enumerate(
    [saved(STATE), saved(STATE, _use_new_zipfile_serialization=False), b"P" + RECORDS[PICKLE]]
):
    (corpus / f"seed-{number}").write_bytes(seed)
warnings.simplefilter("ignore")
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
atheris.Setup([*sys.argv, "-timeout=20"], load)
atheris.Fuzz()
