"""Tensors between processes, under each way of starting one."""

import pytest

METHODS = ["fork", "spawn", "forkserver"]


@pytest.fixture
def script(run, tmp_path):
    def script(source, *arguments):
        (tmp_path / "script.py").write_text(source)
        return run("rushlight", "script.py", *arguments)

    return script


SHARING = """
import sys, torch, torch.multiprocessing as mp

class Marked(torch.Tensor):
    pass

def child(inbox, outbox, argument):
    whole, part, marked, parameter = inbox.get()
    argument.fill_(1), part.fill_(2), marked.fill_(3), parameter.detach().fill_(4)
    outbox.put((whole, whole.tolist(), type(marked).__name__, parameter.requires_grad))
    inbox.get()

if __name__ == "__main__":
    context = mp.get_context(sys.argv[1])
    inbox, outbox, argument = context.Queue(), context.Queue(), torch.zeros(1).share_memory_()
    whole, marked, parameter = torch.zeros(3), torch.zeros(1).as_subclass(Marked), torch.nn.Parameter(torch.zeros(1))
    process = context.Process(target=child, args=(inbox, outbox, argument))
    process.start()
    inbox.put((whole, whole[1:], marked, parameter))
    returned, *seen = outbox.get()
    returned[0] = 5
    inbox.put(None), process.join()
    print(*seen, [t.tolist() for t in (argument, whole, marked, parameter)])
"""


@pytest.mark.parametrize("method", METHODS)
def test_a_tensor_that_is_sent_is_shared(script, method):
    assert "[0.0, 2.0, 2.0] Marked True [[1.0], [5.0, 2.0, 2.0], [3.0], [4.0]]\n" in script(SHARING, method)


LOADING = """
import sys, torch
if __name__ == "__main__":
    rows = torch.utils.data.TensorDataset(torch.arange(512.0)[:, None].expand(-1, 4096))
    method = sys.argv[1] or None
    loader = torch.utils.data.DataLoader(rows, 64, num_workers=2, timeout=60, multiprocessing_context=method)
    print([int(batch[-1, -1]) for batch, in loader])
"""


@pytest.mark.parametrize("method", [*METHODS, ""])
def test_workers_deliver_large_batches(script, method):
    assert f"{list(range(63, 512, 64))}\n" in script(LOADING, method)


def test_a_fork_server_preloads_the_right_torch(script):
    source = """
import multiprocessing, sys
def report():
    print("loaded", hasattr(sys.modules["torch"], "__rushlight__"))
if __name__ == "__main__":
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch"])
    (process := context.Process(target=report)).start(), process.join()
"""
    assert "loaded True" in script(source)
