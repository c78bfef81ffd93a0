"""Libraries for solvers, tensors' files, agents, language models and images."""

import numpy as np
import pytest
import torch
from conftest import agrees


@pytest.mark.parametrize("method", ["dopri5", "rk4", "implicit_adams"])
@pytest.mark.parametrize("solver", ["odeint", "odeint_adjoint"])
def test_torchdiffeq(solver, method):
    import torchdiffeq

    class Field(torch.nn.Sequential):
        def forward(self, t, y):
            return super().forward(y) * t.cos()

    field = Field(torch.nn.Linear(2, 8), torch.nn.Tanh(), torch.nn.Linear(8, 2)).double()
    start = torch.tensor([[2.0, 0.0], [0.5, -1.0]], dtype=torch.float64, requires_grad=True)
    times = torch.linspace(0, 2, 9, dtype=torch.float64, requires_grad=True)
    path = getattr(torchdiffeq, solver)(field, start, times, method=method)
    path.square().sum().backward()
    found = torch.cat([t.flatten() for t in (path[-1], start.grad, times.grad[-2:], field[2].bias.grad)])
    agrees(f"{solver} {method}", found, rtol=1e-6)


def test_einops():
    import einops
    from einops.layers.torch import EinMix, Rearrange, Reduce

    x = torch.randn(2, 3, 4, 4, requires_grad=True)
    for function, arguments, sizes in [
        (einops.rearrange, ["b c (h p) w -> b (h w) (p c)"], {"p": 2}),
        (einops.reduce, ["b c (h p) w -> b h", "max"], {"p": 2}),
        (einops.repeat, ["b c h w -> b (r c) h w"], {"r": 2}),
    ]:
        expected = function(x.detach().numpy(), *arguments, **sizes)
        np.testing.assert_array_equal(function(x, *arguments, **sizes).detach(), expected)
    packed, shapes = einops.pack([x, x[:, 0]], "b * w")
    assert torch.equal(einops.unpack(packed, shapes, "b * w")[0], x)
    agrees("einops einsum", einops.einsum(x, x, "b c h w, b d h w -> c d"), rtol=1e-5, atol=1e-5)
    mix = EinMix("b n c -> b n d", weight_shape="c d", bias_shape="d", c=3, d=2)
    result = torch.nn.Sequential(Rearrange("b c h w -> b (h w) c"), mix, Reduce("b n d -> b d", "mean"))(x)
    result.square().sum().backward()
    agrees("einops layers", torch.cat([result, mix.weight.grad]), rtol=1e-4, atol=1e-6)


def test_safetensors(tmp_path):
    from safetensors import safe_open, torch as files

    path = str(tmp_path / "x.safetensors")
    dtypes = torch.float32, torch.bfloat16, torch.float16, torch.int64, torch.bool, torch.complex64
    tensors = {"empty": torch.ones(0, 2), **{str(dtype): torch.arange(6).view(2, 3).to(dtype) for dtype in dtypes}}
    files.save_file(tensors, path, metadata={"step": "1"})
    torch.testing.assert_close(files.load_file(path), tensors)
    torch.testing.assert_close(files.load(files.save(tensors)), tensors)
    with safe_open(path, "pt") as file:
        assert file.get_slice("torch.int64")[1:, :2].tolist() == [[3, 4]]

    def tied():
        model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))
        model[1].weight = model[0].weight
        return model

    source, target = tied(), tied()
    files.save_model(source, path)
    files.load_model(target, path)
    torch.testing.assert_close(target.state_dict(), source.state_dict())


def test_stable_baselines3(tmp_path):
    from stable_baselines3 import PPO
    from stable_baselines3.common.evaluation import evaluate_policy

    agent = PPO("MlpPolicy", "CartPole-v1", seed=0, tensorboard_log=str(tmp_path)).learn(20_000)
    agent.save(tmp_path / "agent")
    restored = PPO.load(tmp_path / "agent", env=agent.get_env())
    torch.testing.assert_close(restored.policy.state_dict(), agent.policy.state_dict())
    assert evaluate_policy(restored, restored.get_env(), n_eval_episodes=5)[0] >= 195  # at random, about 22
    restored.learn(1)


def test_tensorboard(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorboard.util.tensor_util import make_ndarray
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(tmp_path) as writer:
        writer.add_scalar("loss", torch.tensor(0.5, requires_grad=True), 3)
        writer.add_text("note", "words")
        writer.add_histogram("weights", torch.arange(10.0))
        writer.add_images("samples", torch.rand(3, 3, 4, 5))
        writer.add_scalars("both", {"a": 1, "b": 2})
        writer.add_hparams({"rate": 0.1}, {"score": 1}, {"rate": [0.1, 0.2]})
        writer.add_pr_curve("curve", torch.randint(2, (50,)), torch.rand(50), num_thresholds=5)
        writer.add_audio("tone", torch.arange(100.0).sin(), sample_rate=50)
        writer.add_embedding(torch.eye(3), ["a", "b", "c"], torch.rand(3, 1, 4, 4), 7, "points")
        writer.add_graph(torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.ReLU()), torch.ones(2))
        writer.add_mesh("cloud", torch.rand(1, 4, 3))
        writer.add_custom_scalars({"all": {"losses": ["Multiline", ["loss"]], "band": ["Margin", ["a", "b", "c"]]}})
        writer.add_histogram_raw("counted", 0, 2, 3, 3, 5, [1, 2], [1, 2])
        writer.add_image_with_boxes("found", torch.rand(3, 9, 9), torch.tensor([[1, 1, 5, 5]]), labels=["a"])
        writer.add_tensor("whole", torch.ones(2))
        writer.add_scalar("exact", 0.1, new_style=True, double_precision=True)
        if hasattr(torch, "__rushlight__"):  # PyTorch needs moviepy
            writer.add_video("clip", torch.rand(2, 3, 3, 4, 4))
    log = EventAccumulator(str(tmp_path)).Reload()
    agrees("tensorboard curve", make_ndarray(log.Tensors("curve")[0].tensor_proto), rtol=1e-6)
    agrees("tensorboard tensors", sorted(log.Tags()["tensors"]))
    assert log.Audio("tone")[0].length_frames == 100 and len(log.Audio("tone")[0].encoded_audio_string) == 244
    assert any(node.name.startswith("Sequential/ReLU[1]/") and node.input for node in log.Graph().node)
    assert (tmp_path / "00007/points/metadata.tsv").read_text().split() == ["a", "b", "c"]
    assert "00007/points/sprite.png" in (tmp_path / "projector_config.pbtxt").read_text()
    assert [(event.step, event.value) for event in log.Scalars("loss")] == [(3, 0.5)]
    assert log.Tensors("note/text_summary")[0].tensor_proto.string_val == [b"words"]
    assert (log.Histograms("weights")[0].histogram_value.sum, log.Images("samples")[0].width) == (45, 15)


def test_transformers(tmp_path):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2", padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    batch = tokenizer(["The lamp burned low, and the", "Once upon"], padding=True, return_tensors="pt")
    with torch.no_grad():
        agrees("distilgpt2 logits", model(**batch).logits[:, -1, ::5000], rtol=1e-5)
    agrees("distilgpt2 greedy", tokenizer.batch_decode(model.generate(**batch, max_new_tokens=16, do_sample=False)))
    agrees("distilgpt2 beams", tokenizer.batch_decode(model.generate(**batch, max_new_tokens=6, num_beams=3)))
    torch.manual_seed(0)
    sampled = model.generate(**batch, max_new_tokens=6, do_sample=True, top_p=0.9, repetition_penalty=1.2)
    agrees("distilgpt2 samples", tokenizer.batch_decode(sampled))

    tokens, losses = batch["input_ids"][:1], []
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=1e-4)
    for _ in range(2):
        losses.append(model(tokens, labels=tokens).loss)
        losses[-1].backward()
        optimizer.step(), optimizer.zero_grad()
    agrees("distilgpt2 losses", torch.stack(losses), rtol=1e-3)
    model.eval().save_pretrained(tmp_path)
    torch.testing.assert_close(AutoModelForCausalLM.from_pretrained(tmp_path)(tokens).logits, model(tokens).logits)


def test_transformers_trainer(tmp_path):
    from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

    sizes = dict(vocab_size=50, hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2)
    model = LlamaForCausalLM(LlamaConfig(**sizes))
    data = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(50, (8, 6))]
    options = dict(max_steps=4, save_steps=2, per_device_train_batch_size=2, learning_rate=0.01)
    trainer = Trainer(model, TrainingArguments(tmp_path, gradient_checkpointing=True, **options), train_dataset=data)
    agrees("Trainer loss", trainer.train().training_loss, rtol=1e-4)
    agrees("Trainer resumed", trainer.train(str(tmp_path / "checkpoint-2")).training_loss, rtol=1e-4)


def test_torchvision():
    from PIL import Image
    from torchvision import models, transforms, tv_tensors
    from torchvision.transforms import v2

    pixels = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)
    expected = (pixels[2:30, 2:30, :][:, ::-1].transpose(2, 0, 1) / 255 - 0.5) / 0.25
    for api, convert in (transforms, [transforms.ToTensor()]), (v2, [v2.ToImage(), v2.ToDtype(torch.float32, True)]):
        steps = [*convert, api.CenterCrop(28), api.RandomHorizontalFlip(1), api.Normalize([0.5], [0.25])]
        image = api.Compose(steps)(Image.fromarray(pixels))
        np.testing.assert_allclose(image, expected, atol=1e-6)
    assert type(image) is tv_tensors.Image

    model, batch, losses = models.resnet18(num_classes=2), torch.stack([image, -image]), []
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)
    for _ in range(5):
        losses.append(torch.nn.functional.cross_entropy(model(batch), torch.tensor([0, 1])))
        losses[-1].backward()
        optimizer.step(), optimizer.zero_grad()
    assert losses[-1] < losses[0] / 2


@pytest.mark.skipif(torch.__version__.endswith("+cpu"), reason="PyPI's torchvision loads no operators beside it")
def test_torchvision_detection():
    from torchvision.models import detection

    torch.manual_seed(0)
    model = detection.fasterrcnn_mobilenet_v3_large_320_fpn(weights_backbone=None, min_size=64, max_size=64)
    target = {"boxes": torch.tensor([[5.0, 5.0, 40.0, 50.0]]), "labels": torch.tensor([1])}
    losses = model(list(torch.rand(2, 3, 64, 64)), [target, target])
    losses["loss_classifier"].backward()
    assert model.backbone.fpn.layer_blocks[0][0].weight.grad.abs().sum() > 0  # which only roi_align reaches
    assert model.eval()([torch.rand(3, 64, 64)])[0]["boxes"].shape[1] == 4
