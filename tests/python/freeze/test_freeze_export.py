"""The rewritten graph of an unedited model goes through every exporter."""

import io

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torchvision.models.optical_flow import raft_small

import torch_percept as tp
from support import needs_torchscript
from support.models import randomized
from support.routes import run_onnx, to_onnx


class Stereo(nn.Module):
    """Its products are not divided by the root of the channels."""

    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1), nn.InstanceNorm2d(8), nn.ReLU()
        )
        self.update = nn.Sequential(nn.Conv2d(5, 4, 1), nn.BatchNorm2d(4), nn.Conv2d(4, 1, 1))

    def forward(self, left, right):
        f1, f2 = self.features(left), self.features(right)
        b, _, h, w = f1.shape
        volume = torch.einsum("bchw,bchv->bhwv", f1, f2).reshape(-1, 1, 1, w)
        x = torch.arange(w).float().expand(b, 1, h, w)
        for _ in range(2):
            taps = x.reshape(-1, 1, 1, 1) + torch.linspace(-2, 2, 5).view(5, 1)
            grid = torch.cat([2 * taps / (w - 1) - 1, torch.zeros_like(taps)], -1)
            costs = F.grid_sample(volume, grid, align_corners=True).view(b, h, w, 5)
            x = x + self.update(costs.permute(0, 3, 1, 2)).tanh()
        return x


@pytest.fixture(scope="module", params=["stereo", "raft"])
def case(request):
    """The graph, other inputs than it was traced with, and the model's results for those."""
    torch.manual_seed(0)
    if request.param == "raft":
        model, size, options = raft_small().eval(), (128, 128), {"num_flow_updates": 1}
    else:
        model, size, options = randomized(Stereo()).eval(), (6, 16), {}
    traced, inputs = (tuple(torch.rand(1, 3, *size) for _ in range(2)) for _ in range(2))
    graph = tp.freeze(model).graph(*traced, **options)
    with torch.no_grad():
        expected = model(*inputs, **options)
    return graph, inputs, expected[0] if options else expected


def agree(actual, expected):
    assert (torch.as_tensor(actual) - expected).norm() <= 1e-4 * expected.norm()


def test_to_a_program(case):
    graph, inputs, expected = case
    agree(graph(*inputs), expected)
    torch.export.save(torch.export.export(graph, inputs), file := io.BytesIO())
    program = torch.export.load(io.BytesIO(file.getvalue()))
    assert "lookup_correlation" in str(program.graph)
    agree(program.module()(*inputs), expected)


@pytest.mark.parametrize("kernels", [False, True])
@pytest.mark.parametrize("dynamo", [pytest.param(False, marks=needs_torchscript), True])
def test_to_onnx(case, dynamo, kernels):
    graph, inputs, expected = case
    model = to_onnx(graph, inputs, dynamo=dynamo, kernels=kernels)
    assert any(node.domain == tp.onnx.DOMAIN for node in model.graph.node) == kernels
    (actual,) = run_onnx(model, inputs)
    agree(actual, expected)


def test_the_graph_has_weights_of_its_own():
    model, x = nn.Linear(3, 3).eval(), torch.randn(2, 3)
    fast = tp.freeze(model)
    for constant in fast.graph(x).buffers():
        constant.zero_()
    torch.testing.assert_close(fast(x), model(x))


def test_the_module_itself_points_to_its_graph():
    with pytest.raises(RuntimeError, match=r"export its graph"):
        torch.export.export(tp.freeze(nn.ReLU().eval()), (torch.ones(2),))
