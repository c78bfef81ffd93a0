"""Libraries that run a training loop, or measure, constrain or explain one."""

import random

import pytest
import torch
from conftest import train
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset


def problem():
    x = torch.randn(48, 4)
    return nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2)), x, (x[:, 0] > 0).long()


@pytest.mark.parametrize("precision", ["32-true", "64-true", "bf16-mixed"])
def test_lightning(precision, same, tmp_path):
    import lightning as L
    from lightning.pytorch import callbacks, loggers, tuner

    class Model(L.LightningModule):
        lr = 0.1

        def training_step(self, batch, index):
            self.log("loss", loss := F.cross_entropy(self.net(batch[0]), batch[1]))
            return loss

        def predict_step(self, batch, index):
            return self.net(batch[0])

        def forward(self, x):
            return self.net(x)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), self.lr)

    model = Model()
    model.net, x, y = problem()
    model.example_input_array, data = x[:1] if precision == "32-true" else None, DataLoader(TensorDataset(x, y), 8)
    extras = [callbacks.StochasticWeightAveraging(0.05), callbacks.LearningRateMonitor()]
    if precision == "64-true":
        extras = [callbacks.EMAWeightAveraging()]
    elif precision == "bf16-mixed":
        extras = [callbacks.ModelPruning("l1_unstructured", amount=0.1)]
    options = dict(logger=loggers.TensorBoardLogger(tmp_path), accumulate_grad_batches=2, profiler="simple")
    trainer = L.Trainer(max_epochs=3, precision=precision, callbacks=extras, default_root_dir=tmp_path, **options)
    trainer.fit(model, data)
    same(torch.cat(trainer.predict(model, data)), rtol=2e-2 if "bf16" in precision else 1e-3)
    finder = tuner.Tuner(L.Trainer(default_root_dir=tmp_path, logger=False)).lr_find(
        model.float(), data, num_training=6
    )
    same(finder.results["loss"], rtol=2e-2)


def test_lightning_fabric(same, tmp_path):
    import lightning as L

    fabric, (model, x, y) = L.Fabric(accelerator="cpu"), problem()
    model, optimizer = fabric.setup(model, torch.optim.Adam(model.parameters()))
    for inputs, labels in fabric.setup_dataloaders(DataLoader(TensorDataset(x, y), 16)):
        fabric.backward(F.cross_entropy(model(inputs), labels))
        fabric.clip_gradients(model, optimizer, max_norm=1)
        optimizer.step()
    fabric.save(tmp_path / "state", {"model": model, "optimizer": optimizer})
    fabric.load(tmp_path / "state", {"model": model, "optimizer": optimizer})
    with fabric.init_module(empty_init=True):
        assert nn.Linear(2, 3).weight.shape == (3, 2)
    same(model(x))


def test_accelerate(same, tmp_path):
    from accelerate import Accelerator

    accelerator, (model, x, y) = Accelerator(cpu=True, gradient_accumulation_steps=2), problem()
    parts = model, torch.optim.Adam(model.parameters(), 0.1), DataLoader(TensorDataset(x, y), 8, shuffle=True)
    model, optimizer, data = accelerator.prepare(*parts)
    for inputs, labels in data:
        with accelerator.accumulate(model):
            accelerator.backward(F.cross_entropy(model(inputs), labels))
            optimizer.step(), optimizer.zero_grad()
    accelerator.save_state(tmp_path)
    nn.init.zeros_(model[0].weight)
    accelerator.load_state(tmp_path)
    same(model(x))


def test_deepxde(same, monkeypatch):
    monkeypatch.setenv("DDE_BACKEND", "pytorch")
    import deepxde as dde

    data = dde.data.PDE(dde.geometry.Interval(0, 1), lambda x, u: dde.grad.hessian(u, x) + u - x, [], num_domain=8)
    model = dde.Model(data, dde.nn.FNN([1, 8, 1], "tanh", "Glorot normal"))
    model.compile("adam", lr=0.01)
    same(model.train(iterations=10)[0].loss_train)


def test_pytorch_ignite(same, tmp_path):
    from ignite import engine, handlers, metrics

    model, x, y = problem()
    optimizer, data = torch.optim.SGD(model.parameters(), 0.1), DataLoader(TensorDataset(x, y), 8, shuffle=True)
    trainer = engine.create_supervised_trainer(model, optimizer, F.cross_entropy)
    trainer.add_event_handler(
        engine.Events.ITERATION_STARTED, handlers.CosineAnnealingScheduler(optimizer, "lr", 0, 1, 9)
    )
    trainer.add_event_handler(engine.Events.EPOCH_COMPLETED, handlers.Checkpoint({"model": model}, str(tmp_path)))
    trainer.run(data, 2)
    scores = dict(
        a=metrics.Accuracy(), l=metrics.Loss(F.cross_entropy), c=metrics.ConfusionMatrix(2), p=metrics.Precision()
    )
    same(*engine.create_supervised_evaluator(model, scores).run(data).metrics.values())
    same(*torch.load(next(tmp_path.iterdir())).values())


def test_fastai(same, tmp_path):
    import fastai.callback.schedule  # noqa: F401  # it gives Learner its fit_one_cycle
    from fastai.data.core import DataLoaders
    from fastai.learner import Learner
    from fastai.losses import CrossEntropyLossFlat
    from fastai.metrics import accuracy
    from fastai.vision.augment import Rotate, TensorImage

    random.seed(0)  # again, since a first import may have drawn from it
    model, x, y = problem()
    pairs = list(zip(x, y, strict=True))
    data = DataLoaders.from_dsets(pairs[:32], pairs[32:], bs=8, path=tmp_path)
    learner = Learner(data, model, CrossEntropyLossFlat(), metrics=accuracy)
    learner.fit_one_cycle(2, 0.05)
    learner.save("state")
    same(learner.recorder.values, learner.load("state", weights_only=False).get_preds()[0])
    same(Rotate(p=1)(TensorImage(torch.rand(2, 3, 8, 8)), split_idx=0))


def test_skorch(same):
    import pickle

    from sklearn.model_selection import cross_val_score
    from skorch import NeuralNetClassifier, callbacks

    model, x, y = problem()
    extras = [
        callbacks.LRScheduler("StepLR", step_size=1),
        callbacks.GradientNormClipping(1),
        callbacks.EarlyStopping(),
    ]
    net = NeuralNetClassifier(model, criterion=nn.CrossEntropyLoss, max_epochs=3, lr=0.3, callbacks=extras, verbose=0)
    same(pickle.loads(pickle.dumps(net.fit(x.numpy(), y.numpy()))).predict_proba(x.numpy()))
    same(cross_val_score(net, x.numpy(), y.numpy(), cv=2))


def test_torchmetrics(same):
    from torchmetrics import wrappers
    from torchmetrics.classification import BinaryAUROC
    from torchmetrics.functional import audio, clustering, detection, image, nominal, retrieval, segmentation, text

    a, b = torch.randint(4, (2, 40))
    x, pictures = torch.randn(40, 3), torch.rand(2, 3, 48, 48)
    scores = "adjusted_mutual_info_score adjusted_rand_score fowlkes_mallows_index v_measure_score".split()
    same(*(getattr(clustering, name)(a, b) for name in scores))
    same(clustering.calinski_harabasz_score(x, a), clustering.davies_bouldin_score(x, a), clustering.dunn_index(x, a))
    same(nominal.cramers_v(a, b, False), nominal.theils_u(a, b), retrieval.retrieval_normalized_dcg(x[:, 0], a))
    same(
        image.visual_information_fidelity(pictures**2, pictures),
        image.universal_image_quality_index(pictures**2, pictures),
    )
    same(
        audio.signal_distortion_ratio(x.T + x.T.flip(1) / 3, x.T, filter_length=8),
        text.perplexity(x[None], a[None] % 3),
    )
    same(
        segmentation.mean_iou((pictures > 0.4).long(), (pictures > 0.6).long()),
        text.bleu_score(["a b c d e"], [["a b c d"]]),
    )
    boxes = torch.rand(3, 2).repeat(1, 2) + torch.tensor([0, 0, 1, 1])
    same(detection.generalized_intersection_over_union(boxes, boxes.flip(0)))
    same(*wrappers.BootStrapper(BinaryAUROC(), 4)(x[:, 0], a % 2).values())


@pytest.mark.parametrize("mode", ["hooks", "functorch", "ghost"])
def test_opacus(mode, same):
    from opacus import PrivacyEngine, layers

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.table, self.norm, self.out = nn.Embedding(9, 4), nn.LayerNorm(4), nn.Linear(4, 2)
            self.cells = layers.DPLSTM(4, 4, batch_first=True) if mode == "hooks" else None

        def forward(self, x):
            x = self.norm(self.table(x))
            return self.out((self.cells(x)[0] if self.cells else x).mean(1))

    model, x = Model(), torch.randint(9, (32, 5))
    model, optimizer, *loss, data = PrivacyEngine().make_private(
        module=model,
        optimizer=torch.optim.SGD(model.parameters(), 0.1),
        data_loader=DataLoader(TensorDataset(x, x[:, 0] % 2), 8),
        noise_multiplier=0.5,
        max_grad_norm=1.0,
        grad_sample_mode=mode,
    )
    for inputs, labels in data:
        optimizer.zero_grad()
        (loss[0] if loss else F.cross_entropy)(model(inputs), labels).backward()
        optimizer.step()
    same(*model.parameters())


def test_torchopt_implicit_gradient(same):
    import torchopt

    def objective(w, prior):
        return (w.exp() + (w - prior).square()).sum()

    @torchopt.diff.implicit.custom_root(torch.func.grad(objective), argnums=1)
    def solve(w, prior):
        for _ in range(40):
            w = w - 0.2 * torch.func.grad(objective)(w, prior)
        return w

    prior = torch.randn(3, requires_grad=True)
    same(*torch.autograd.grad(solve(torch.zeros(3), prior).square().sum(), prior))


@pytest.mark.parametrize(
    "method",
    "IntegratedGradients DeepLift GuidedBackprop InputXGradient FeatureAblation ShapleyValueSampling LRP".split(),
)
def test_captum(method, same):
    from captum import attr

    model, x, y = problem()
    same(getattr(attr, method)(model).attribute(x[:4].requires_grad_(), target=y[:4]))
    same(attr.LayerConductance(model, model[0]).attribute(x[:4], target=0, n_steps=5))


def test_torchinfo(same):
    from torchinfo import summary

    report = summary(nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Flatten(2), nn.GRU(36, 5)), (2, 3, 8, 8))
    same(report.total_params, report.total_mult_adds, report.total_output_bytes)


def test_pytorch_metric_learning(same):
    from pytorch_metric_learning import losses, miners

    x, labels = torch.randn(16, 4, requires_grad=True), torch.arange(16) % 4
    for loss in (
        losses.TripletMarginLoss(),
        losses.NTXentLoss(),
        losses.SupConLoss(),
        losses.ArcFaceLoss(4, 4),
        losses.FastAPLoss(),
    ):
        same(value := loss(x, labels, miners.MultiSimilarityMiner()(x, labels)), *torch.autograd.grad(value, x))


@pytest.mark.parametrize("manifold", ["Stiefel", "PoincareBall", "Sphere", "SymmetricPositiveDefinite"])
def test_geoopt(manifold, same, float64):
    import geoopt

    space, goal = getattr(geoopt, manifold)(), torch.randn(3, 3)
    point = geoopt.ManifoldParameter(space.projx(goal @ goal.T / 20 + torch.eye(3) / 5), manifold=space)
    optimizer = geoopt.optim.RiemannianAdam([point], 0.05, stabilize=2)
    for _ in range(4):
        optimizer.zero_grad()
        (point - goal).square().sum().backward()
        optimizer.step()
    same(point)


def test_tensordict(same, tmp_path):
    from tensordict import TensorDict, lazy_stack, nn as modules, tensorclass

    @tensorclass
    class Sample:
        x: torch.Tensor
        note: str

    data = TensorDict({"x": torch.randn(4, 3), "in": {"y": torch.arange(12.0).view(4, 3)}}, [4, 3])
    mapped = torch.vmap(torch.vmap(lambda row: row.set("z", row["x"] * row["in", "y"])), 1)(data)
    assert mapped.batch_size == (3, 4)
    same(
        mapped["z"],
        (data * 2 + data).sum(0)["x"],
        lazy_stack([data, data.exp()])[:, 1]["in", "y"],
        data[data["x"] > 0]["x"],
    )
    data.memmap(tmp_path / "map")
    torch.save(data.consolidate(), tmp_path / "file")
    same(TensorDict.load_memmap(tmp_path / "map")["x"], torch.load(tmp_path / "file", weights_only=False)["in", "y"])
    same(torch.cat([Sample(data["x"], "a", batch_size=[4])] * 2).x, data.to(torch.float64).flatten_keys()["in.y"])
    policy = modules.ProbabilisticTensorDictModule(
        {"loc": "x", "scale": ("in", "y")},
        "action",
        distribution_class=torch.distributions.Normal,
        return_log_prob=True,
    )
    with modules.set_interaction_type(modules.InteractionType.RANDOM):
        same(policy(data + 1)["action"])
    weights = modules.TensorDictParams(TensorDict.from_module(nn.Linear(3, 2)))
    same(*weights.parameters())


def test_torchrl(same):
    from tensordict.nn import NormalParamExtractor, TensorDictModule
    from torchrl import data, envs, modules, objectives

    env = envs.TransformedEnv(envs.GymEnv("Pendulum-v1"), envs.StepCounter())
    env.set_seed(0)
    net = TensorDictModule(nn.Sequential(nn.Linear(3, 2), NormalParamExtractor()), ["observation"], ["loc", "scale"])
    actor = modules.ProbabilisticActor(
        net, ["loc", "scale"], distribution_class=modules.TanhNormal, return_log_prob=True
    )
    critic = modules.ValueOperator(modules.MLP(3, 1, num_cells=[8]), ["observation"])
    with torch.no_grad():
        steps = objectives.value.GAE(gamma=0.9, lmbda=0.9, value_network=critic)(env.rollout(12, actor))
    buffer = data.TensorDictReplayBuffer(storage=data.LazyTensorStorage(20), batch_size=8)
    buffer.extend(steps)
    loss = objectives.ClipPPOLoss(actor, critic)
    same(
        steps["advantage"],
        train(
            loss.parameters(), lambda: loss(buffer.sample()).select("loss_objective", "loss_critic").sum(reduce=True)
        ),
    )
    soft = objectives.SACLoss(
        actor, modules.ValueOperator(modules.MLP(4, 1, num_cells=[8]), ["observation", "action"]), target_entropy=-1
    )
    objectives.SoftUpdate(soft, eps=0.9).step()
    same(*soft(steps).select("loss_actor", "loss_qvalue").values())
