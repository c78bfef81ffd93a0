"""transformers' decoders, exported with their caches. PyTorch's record is not needed: each is compared with itself."""

import runpy
from pathlib import Path

import pytest
import torch
from torch.export import Dim

pytestmark = pytest.mark.skipif(not hasattr(torch, "__rushlight__"), reason="PyTorch would need the caches as buffers")
STEPS = [(0, 4), (4, 5), (5, 6), (6, 9), (9, 10)]


def tiny(kind, **settings):
    import transformers

    sizes = dict(hidden_size=32, intermediate_size=48, head_dim=8, num_attention_heads=4, num_key_value_heads=2)
    config = transformers.AutoConfig.for_model(kind, vocab_size=64, num_hidden_layers=2, **sizes, **settings)
    model, ids = transformers.AutoModelForCausalLM.from_config(config).eval(), torch.randint(64, (1, 10))
    return model, ids, model(ids).logits[0]


@pytest.mark.parametrize("kind, settings", [("llama", {}), ("gpt2", {}), ("mistral", {"sliding_window": 5})])
def test_the_example_s_wrapper(kind, settings):
    wrapper = runpy.run_path(Path(__file__).parents[2] / "examples/export_decoder.py")["Decoder"]
    model, ids, logits = tiny(kind, **settings)
    shapes = {1: Dim("tokens", max=16)}, None
    step = torch.export.export(wrapper(model, 16), (ids[:, :2], torch.tensor(0)), dynamic_shapes=shapes).module()
    for start, stop in STEPS:
        torch.testing.assert_close(step(ids[:, start:stop], torch.tensor(start)), logits[stop - 1])


def test_the_library_s_own_wrapper():
    from transformers.integrations.executorch import TorchExportableModuleForDecoderOnlyLM

    model, ids, logits = tiny("llama")
    model.generation_config.cache_implementation = "static"
    shapes = {"input_ids": {1: Dim.DYNAMIC}, "cache_position": {0: Dim.DYNAMIC}}
    step = TorchExportableModuleForDecoderOnlyLM(model, 1, 16).export(ids[:, :3], dynamic_shapes=shapes).module()
    for start, stop in STEPS:
        result = step(input_ids=ids[:, start:stop], cache_position=torch.arange(start, stop))
        torch.testing.assert_close(result[0], logits[start:stop])


def test_a_cache_that_grows():
    from transformers.integrations.executorch import register_dynamic_cache_export_support

    register_dynamic_cache_export_support()
    model, ids, logits = tiny("llama")
    with torch.no_grad():
        cache = model(ids[:, :4]).cache
    shapes, example = torch.export.ShapesCollection(), ids[:, 4:6]
    shapes[example] = {1: Dim.DYNAMIC}
    for layer in cache.layers:
        shapes[layer.keys] = shapes[layer.values] = {2: Dim.DYNAMIC}
    step = torch.export.export(model, (example,), {"cache": cache}, dynamic_shapes=shapes).module()
    for start, stop in STEPS[1:]:
        result = step(ids[:, start:stop], cache=cache)
        cache = result.cache
        torch.testing.assert_close(result.logits[0], logits[start:stop])
