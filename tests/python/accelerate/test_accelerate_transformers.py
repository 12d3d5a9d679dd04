"""One model of transformers for each way in which it holds its deformable attention."""

import pickle
import sys

import pytest
import torch

import torch_percept as tp
from support.models import calls_of, with_twin

transformers = pytest.importorskip("transformers")

SMALL = {"decoder_layers": 2, "num_queries": 6, "d_model": 32, "num_denoising": 0}
HYBRID = {"encoder_hidden_dim": 32, "encoder_in_channels": [32] * 3, "encoder_ffn_dim": 32}
HYBRID |= {"decoder_in_channels": [32] * 3, "decoder_ffn_dim": 32, **SMALL}


def backbone(*stages):
    return transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[32] * 4, depths=[1] * 4, out_indices=list(stages)
    )


def deformable_detr():
    config = transformers.DeformableDetrConfig(
        backbone_config=backbone(2, 3, 4), encoder_layers=1, **SMALL
    )
    return transformers.DeformableDetrModel(config)


def mask2former():
    widths = dict.fromkeys(
        ["feature_size", "mask_feature_size", "hidden_dim", "dim_feedforward"], 32
    )
    config = transformers.Mask2FormerConfig(
        backbone_config=backbone(1, 2, 3, 4), encoder_layers=1, decoder_layers=2, **widths
    )
    return transformers.Mask2FormerModel(config).pixel_level_module


def rt_detr_v2(**settings):
    config = transformers.RTDetrV2Config(backbone_config=backbone(2, 3, 4), **HYBRID, **settings)
    return transformers.RTDetrV2Model(config)


def d_fine():
    config = transformers.DFineConfig(
        backbone_config=backbone(2, 3, 4), decoder_n_points=[3, 6, 3], **HYBRID
    )
    return transformers.DFineForObjectDetection(config)


every_model = pytest.mark.parametrize("build", [deformable_detr, mask2former, rt_detr_v2, d_fine])


def lively(model):
    """Its authors start every offset and weight alike, and the backbone's features tiny."""
    for name, values in model.named_parameters():
        if values.dim() > 1 and (
            "sampling_offsets" in name or "attention_weights" in name or values.dim() == 4
        ):
            torch.nn.init.kaiming_normal_(values)
    return model.eval()


def hidden(model, image):
    out = model(image)
    return out["last_hidden_state" if "last_hidden_state" in out else "decoder_last_hidden_state"]


def error(actual, expected):
    assert actual.dtype == expected.dtype
    return (actual - expected).norm() / expected.norm()


@pytest.fixture(autouse=True)
def _without_tf32():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


@every_model
def test_results_and_gradients_stay(device, build):
    theirs, ours = with_twin(lively(build()).to(device))
    image = torch.randn(2, 3, 64, 96, device=device)
    results = [hidden(model, image) for model in (ours, theirs)]
    assert error(*results) < 1e-4
    direction = torch.randn_like(results[0])
    for result in results:
        result.backward(direction)
    gradients = [
        torch.cat([x.grad.flatten() for x in m.parameters() if x.grad is not None])
        for m in (ours, theirs)
    ]
    assert error(*gradients) < 1e-3
    assert "grid_sampler_2d" in calls_of(theirs, image)
    for model in (ours, pickle.loads(pickle.dumps(ours))):
        assert "grid_sampler_2d" not in calls_of(model, image)


@every_model
def test_freeze_finds_it(device, build):
    model, image, lines = lively(build()).to(device), torch.randn(2, 3, 64, 96, device=device), []
    assert error(hidden(tp.freeze(model, report=lines.append), image), hidden(model, image)) < 1e-4
    assert any("deformable_attention" in line for line in lines)


def test_types_under_autocast_stay(device):
    types = []
    for model in with_twin(lively(deformable_detr()).to(device)):
        model.encoder.layers[0].self_attn.attn.register_forward_hook(
            lambda *x: types.append(x[2].dtype)
        )
        with torch.autocast(device):
            model(torch.randn(1, 3, 64, 96, device=device))
    assert types[0] == types[1]


def test_it_reports_once():
    first, second, model = [], [], d_fine()
    for lines in (first, second):
        tp.accelerate(model, report=lines.append)
    assert sum(line.endswith("our deformable attention") for line in first) == 2
    assert not any("deformable" in line or "no module" in line for line in second)


def test_the_discrete_method_stays():
    theirs, ours = with_twin(lively(rt_detr_v2(decoder_method="discrete")))
    image = torch.randn(1, 3, 64, 96)
    assert torch.equal(hidden(ours, image), hidden(theirs, image))


@pytest.mark.parametrize(
    ("build", "path"),
    [
        (mask2former, "multi_scale_deformable_attention"),
        (deformable_detr, "MultiScaleDeformableAttention.forward"),
        (d_fine, "nn.functional.grid_sample"),
    ],
)
def test_a_patch_counts(monkeypatch, build, path):
    theirs, ours = with_twin(lively(build()))
    *owners, name = path.split(".")
    owner = sys.modules[type(theirs).__module__]
    for each in owners:
        owner = getattr(owner, each)
    stock = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **kwargs: -stock(*args, **kwargs))
    image = torch.randn(1, 3, 64, 96)
    assert error(hidden(ours, image), hidden(theirs, image)) < 1e-4


@pytest.mark.long
@pytest.mark.parametrize("build", [deformable_detr, rt_detr_v2])
def test_it_compiles(build):
    theirs, ours = with_twin(lively(build()))
    image = torch.randn(1, 3, 64, 96)
    assert error(hidden(torch.compile(ours, backend="eager"), image), hidden(theirs, image)) < 1e-4
