"""Libraries of layers and whole models. Each model is tiny, and made from its settings."""

import pytest
import torch
from conftest import train
from torch import nn


def learns(model, *inputs, pick=lambda result: result):
    return train(model.parameters(), lambda: pick(model(*inputs)).square().mean(), 2, 1e-3)


@pytest.mark.parametrize(
    "name", "GATv2Conv TransformerConv ChebConv GCNConv SAGEConv ARMAConv TAGConv EdgeConv GENConv".split()
)
@pytest.mark.parametrize("form", ["pairs", "EdgeIndex"])
def test_torch_geometric_layer(name, form, same):
    from torch_geometric import EdgeIndex, nn as layers

    x, edges = torch.randn(9, 4), torch.randint(9, (2, 30))
    edges = EdgeIndex(edges, sparse_size=(9, 9)).sort_by("col")[0] if form == "EdgeIndex" else edges
    arguments = {"ChebConv": (4, 3, 2), "EdgeConv": (nn.Linear(8, 3),)}.get(name, (4, 3))
    same(learns(getattr(layers, name)(*arguments), x, edges))


@pytest.mark.parametrize("layout", ["coo", "csr"])
def test_torch_geometric_sparse_adjacency(layout, same):
    from torch_geometric import EdgeIndex, nn as layers, utils

    x, edges = torch.randn(9, 4), utils.coalesce(torch.randint(9, (2, 30)))
    adjacency = getattr(utils, f"to_torch_{layout}_tensor")(edges, size=9)
    same(*(learns(kind(4, 3), x, adjacency) for kind in (layers.GCNConv, layers.SAGEConv, layers.GATConv)))
    same(EdgeIndex(edges, sparse_size=(9, 9), sort_order="row").matmul(x), utils.to_edge_index(adjacency)[0])
    same(EdgeIndex(edges, sparse_size=(9, 9), sort_order="row") @ x)


def test_torch_geometric_data(same, tmp_path):
    from torch_geometric import data, nn as layers, transforms

    graph = data.Data(torch.randn(9, 4), torch.randint(9, (2, 30)))
    steps = [transforms.ToUndirected(), transforms.AddRandomWalkPE(3), transforms.NormalizeFeatures()]
    torch.save(data.Batch.from_data_list([transforms.Compose(steps)(graph)] * 2), tmp_path / "batch")
    batch = torch.load(tmp_path / "batch", weights_only=False)
    same(batch.random_walk_pe, layers.TopKPooling(4)(batch.x, batch.edge_index, batch=batch.batch)[0])
    same(layers.aggr.MultiAggregation(["max", "std", "median", "softmax"])(batch.x, batch.batch))
    mixed = graph.to_heterogeneous(torch.arange(9) % 2, graph.edge_index[0] % 2 * 2 + graph.edge_index[1] % 2)
    same(*layers.to_hetero(layers.GraphSAGE(-1, 3, 2), mixed.metadata())(mixed.x_dict, mixed.edge_index_dict).values())


def test_e3nn(same):
    from e3nn import nn as layers, o3
    from e3nn.math import soft_one_hot_linspace

    gate = layers.Gate("2x0e", [torch.tanh], "1x0e", [torch.sigmoid], "1x1o")
    x = gate.irreps_in.randn(5, -1)
    model = nn.Sequential(o3.Linear(gate.irreps_in, gate.irreps_in), layers.BatchNorm(gate.irreps_in), gate)
    same(learns(model, x), o3.TensorSquare(gate.irreps_in)(x), o3.wigner_D(2, *o3.rand_angles()), o3.wigner_3j(1, 1, 2))
    same(layers.FullyConnectedNet([4, 6, 2], torch.relu)(soft_one_hot_linspace(x[:, 0], -2, 2, 4, "cosine", True)))
    same(o3.ToS2Grid(2, (6, 7))(torch.randn(9)))


def test_kornia(same):
    import kornia as K

    x, points = K.filters.gaussian_blur2d(torch.rand(1, 1, 48, 48), (5, 5), (1.5, 1.5)), torch.rand(1, 9, 2) * 40
    mapping = K.geometry.find_homography_dlt(points, 0.9 * points + 2)
    same(K.geometry.warp_perspective(x, mapping, (32, 32)), K.enhance.equalize_clahe(x), K.filters.median_blur(x, 3))
    same(K.morphology.opening(x, torch.ones(3, 3)), K.feature.harris_response(x) * 1e6, K.feature.SIFTDescriptor(48)(x))
    same(K.geometry.So3.exp(torch.randn(2, 3)).matrix(), K.color.rgb_to_lab(torch.rand(1, 3, 4, 4)))
    same(K.contrib.connected_components((x > 0.5).float(), 20), K.augmentation.RandomElasticTransform(p=1)(x))


@pytest.mark.parametrize(
    "name", "test_vit test_efficientnet test_nfnet test_convnext test_byobnet test_mambaout".split()
)
def test_timm(name, same):
    import timm

    same(learns(timm.create_model(name, num_classes=3), torch.randn(2, 3, 160, 160)))


@pytest.mark.parametrize("name", "lamb lion adabelief adafactorbv madgrad adan adopt lookahead_adam nadamw".split())
def test_timm_optimizer(name, same):
    from timm.optim import create_optimizer_v2

    model, x = nn.Linear(4, 3), torch.randn(5, 4)
    optimizer = create_optimizer_v2(model, name, 0.05)
    for _ in range(3):
        model(x).sin().sum().backward()
        optimizer.step()
    same(model.weight)


def test_torchvision_features_by_tracing(same):
    from torchvision import models
    from torchvision.models.feature_extraction import create_feature_extractor

    extractor = create_feature_extractor(models.squeezenet1_1().eval(), {"features.4": "early"})
    same(extractor(torch.randn(1, 3, 32, 32))["early"])


@pytest.mark.parametrize("kind", ["Unet", "FPN", "DeepLabV3Plus"])
def test_segmentation_models_pytorch(kind, same):
    import segmentation_models_pytorch as smp

    model, x = (
        getattr(smp, kind)("timm-mobilenetv3_small_minimal_100", encoder_weights=None).eval(),
        torch.randn(2, 3, 32, 32),
    )
    masks = (x[:, :1] > 0).float()
    same(train(model.parameters(), lambda: smp.losses.DiceLoss("binary")(model(x), masks), 2))
    same(smp.losses.LovaszLoss("binary")(model(x), masks), smp.losses.FocalLoss("binary")(model(x), masks))


def test_monai(same):
    from monai import data, inferers, losses, metrics, networks, transforms as T, utils

    utils.set_determinism(0)
    steps = [T.Spacingd("x", (1.2, 1, 1)), T.RandAffined("x", prob=1, rotate_range=0.3), T.Resized("x", (8, 8, 8))]
    pipeline = T.Compose([*steps, T.NormalizeIntensityd("x")]).set_random_state(0)
    x = next(iter(data.DataLoader(data.CacheDataset([{"x": torch.rand(1, 9, 9, 9)}] * 2, pipeline), batch_size=2)))["x"]
    model, masks = networks.nets.UNet(3, 1, 1, (2, 4), (2,), num_res_units=1), (x > 0).float()
    same(x, x.affine, train(model.parameters(), lambda: losses.DiceCELoss(sigmoid=True)(model(x), masks)))
    found = inferers.sliding_window_inference(x, (4, 4, 4), 4, model, mode="gaussian")
    same(found, metrics.DiceMetric()(found > 0, masks))


def test_ultralytics(same):
    from ultralytics.cfg import get_cfg
    from ultralytics.nn.tasks import DetectionModel

    model, x = DetectionModel("yolo11n.yaml", nc=2, verbose=False), torch.rand(2, 3, 64, 64)
    model.args = get_cfg()
    labels = dict(batch_idx=torch.arange(2.0), cls=torch.ones(2, 1), bboxes=torch.full((2, 4), 0.5))
    same(train(model.parameters(), lambda: model({"img": x, **labels})[0].sum(), 1), rtol=1e-2)
    same(model.eval().fuse(verbose=False)(x)[0], rtol=1e-2)


def test_open_clip_torch(same):
    import open_clip

    vision = dict(layers=1, width=16, head_width=8, patch_size=8, image_size=16)
    model = open_clip.CLIP(8, vision, dict(context_length=8, width=16, heads=2, layers=1))
    images, texts = torch.randn(2, 3, 16, 16), open_clip.tokenize(["a lamp", "a candle"], 8)
    same(texts, train(model.parameters(), lambda: open_clip.ClipLoss()(*model(images, texts))))


def test_x_transformers(same):
    from x_transformers import AutoregressiveWrapper, Decoder, TransformerWrapper

    layers = Decoder(dim=64, depth=2, heads=2, rotary_pos_emb=True, ff_glu=True, use_rmsnorm=True, attn_flash=True)
    model = AutoregressiveWrapper(TransformerWrapper(num_tokens=20, max_seq_len=16, attn_layers=layers))
    tokens = torch.randint(20, (2, 8))
    same(train(model.parameters(), lambda: model(tokens)), model.generate(tokens, 4))


def test_vector_quantize_pytorch(same):
    import vector_quantize_pytorch as vq

    x = torch.randn(2, 20, 4, requires_grad=True)
    layers = vq.VectorQuantize(4, 8, kmeans_init=True), vq.ResidualVQ(dim=4, num_quantizers=2, codebook_size=8)
    for layer in (*layers, vq.FSQ([3, 3, 5, 5]), vq.LFQ(dim=4, codebook_size=16)):
        values, codes, *_ = layer(x)
        same(values, codes, *torch.autograd.grad(values.square().sum(), x))


SIZES = dict(vocab_size=40, hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2)


@pytest.mark.parametrize("kind", "mixtral qwen3 gemma2 mamba phi3 gpt_neox".split())
def test_transformers_family(kind, same):
    from transformers import AutoConfig, AutoModelForCausalLM

    config = AutoConfig.for_model(kind, **SIZES, num_key_value_heads=1, head_dim=8, pad_token_id=0, eos_token_id=1)
    model, tokens = AutoModelForCausalLM.from_config(config), torch.randint(2, 40, (2, 6))
    same(
        train(model.parameters(), lambda: model(tokens, labels=tokens).loss),
        model.eval().generate(tokens, max_new_tokens=3),
    )


def test_sentence_transformers(same, tmp_path):
    from sentence_transformers import SentenceTransformer, util
    from transformers import BertConfig, BertModel, BertTokenizer

    words = "[PAD] [UNK] [CLS] [SEP] [MASK] a lamp candle".split()
    BertModel(BertConfig(**SIZES)).save_pretrained(tmp_path)
    BertTokenizer(vocab={word: i for i, word in enumerate(words)}).save_pretrained(tmp_path)
    model, texts = SentenceTransformer(str(tmp_path), device="cpu"), ["a lamp", "candle", "a a candle"]

    def loss():
        vectors = model(model.tokenize(texts))["sentence_embedding"]
        return nn.functional.cross_entropy(20 * util.cos_sim(vectors, vectors), torch.arange(3))

    same(train(model.parameters(), loss), model.encode(texts))


@pytest.mark.parametrize("kind", ["DoRA", "IA3", "LoHa", "OFT", "PrefixTuning"])
def test_peft(kind, same):
    import peft
    from transformers import LlamaConfig, LlamaForCausalLM

    options = {
        "DoRA": dict(use_dora=True),
        "PrefixTuning": dict(num_virtual_tokens=2),
        "OFT": dict(oft_block_size=4),
    }.get(kind, {})
    if kind in ("LoHa", "OFT"):
        options["target_modules"] = ["q_proj"]
    config = getattr(peft, f"{kind.replace('DoRA', 'Lora')}Config")(task_type="CAUSAL_LM", **options)
    model, tokens = peft.get_peft_model(LlamaForCausalLM(LlamaConfig(**SIZES)), config), torch.randint(40, (2, 6))
    same(train(model.parameters(), lambda: model(input_ids=tokens, labels=tokens).loss, lr=1))


@pytest.mark.parametrize(
    "sampler", "EulerDiscrete DPMSolverMultistep UniPCMultistep PNDM FlowMatchEulerDiscrete".split()
)
def test_diffusers(sampler, same):
    import diffusers

    blocks = dict(block_out_channels=(8,), norm_num_groups=4, layers_per_block=1)
    crossing = dict(down_block_types=("CrossAttnDownBlock2D",), up_block_types=("CrossAttnUpBlock2D",))
    unet = diffusers.UNet2DConditionModel(cross_attention_dim=4, attention_head_dim=2, **blocks, **crossing)
    coder, scheduler = diffusers.AutoencoderKL(**blocks), getattr(diffusers, f"{sampler}Scheduler")()
    scheduler.set_timesteps(5)
    with torch.no_grad():
        x, prompt = coder.encode(torch.rand(1, 3, 8, 8)).latent_dist.sample(), torch.randn(1, 3, 4)
        for t in scheduler.timesteps:
            x = scheduler.step(unet(x, t, prompt).sample, t, x).prev_sample
        same(coder.decode(x).sample)
