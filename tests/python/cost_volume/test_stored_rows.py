"""A stereo pyramid stores its products where they are about as small as its features."""

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import torch_percept as tp
from support import assert_close, reference
from torch_percept._torch_internals import TorchDispatchMode
from torch_percept.compat import raft_stereo


class Calls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.names.append(op.name().removeprefix("percept::"))
        return op(*args, **kwargs or {})


def inputs(device, width=37, other_width=None, channels=64, dtype=torch.float32):
    other_width = width if other_width is None else other_width
    f1, f2 = (torch.randn(2, channels, 3, w, device=device).to(dtype) for w in (width, other_width))
    return f1, f2, (other_width + 12) * torch.rand(2, 2, 3, width, device=device) - 6


def look_up(f1, f2, coords):
    return tp.StereoPyramid(f1, f2)(coords)


def exact(*tensors):
    return reference.stereo_pyramid(*(x.double() for x in tensors))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("widths", [(37, 37), (24, 130), (40, 5), (7, 1), (5, 0)])
def test_stored_products_give_the_definition(device, dtype, widths):
    f1, f2, coords = inputs(device, *widths, channels=67, dtype=dtype)
    with Calls() as calls:
        pyramid = tp.StereoPyramid(f1, f2)
        out, last = pyramid(coords), pyramid(coords[:, :1], torch.channels_last)
    assert calls.names.count("lookup_volume") == 2
    assert out.is_contiguous() and last.is_contiguous(memory_format=torch.channels_last)
    assert out.dtype == dtype and torch.equal(out, last)
    assert_close(out, exact(f1, f2, coords))


@pytest.mark.parametrize(
    ("block", "width", "channels", "trains", "stores"),
    [
        (raft_stereo.CorrBlock1D, 190, 64, False, True),
        (raft_stereo.CorrBlockFast1D, 190, 64, False, True),
        (tp.StereoPyramid, 200, 64, False, False),
        (tp.StereoPyramid, 20, 32, False, False),
        (tp.StereoPyramid, 20, 64, True, False),
    ],
)
def test_who_stores(block, width, channels, trains, stores):
    f1, f2, coords = inputs("cpu", width, channels=channels)
    with Calls() as calls:
        out = block(f1, f2.requires_grad_(trains))(coords)
    assert ("_row_products" in calls.names) == ("lookup_correlation" not in calls.names) == stores
    assert_close(out, exact(f1, f2, coords))


def test_the_products_count_once():
    *maps, coords = inputs("cpu")
    with FlopCounterMode(display=False) as counter:
        pyramid = tp.StereoPyramid(*maps)
        pyramid(coords), pyramid(coords)
    assert counter.get_total_flops() == 2 * maps[0].numel() * 37


def test_coordinates_have_their_gradient(device):
    *maps, coords = inputs(device)
    coords.requires_grad_()
    losses = (f(*maps, coords).square().sum() for f in (look_up, exact))
    assert_close(*(torch.autograd.grad(loss, coords)[0] for loss in losses))


def test_what_is_not_finite_stays_where_it_is_read(device):
    f1, f2, coords = inputs(device)
    coords[0, 0, 0, :3] = torch.tensor([torch.nan, torch.inf, -1e30])
    f2[1, 0, 1, 20] = torch.nan
    taken = torch.ops.percept.build_pyramid(f1, f2, stereo=True)
    expected = torch.ops.percept.pyramid_lookup(*taken, coords, stereo=True)
    out = look_up(f1, f2, coords)
    assert torch.equal(out.isnan(), expected.isnan())
    assert_close(out.nan_to_num(), expected.nan_to_num())


def test_products_ignore_the_precision_of_matrix_products_and_a_later_autocast(device):
    f1, f2, coords = inputs(device)
    torch.set_float32_matmul_precision("medium")
    try:
        pyramid = tp.StereoPyramid(f1, f2)
    finally:
        torch.set_float32_matmul_precision("highest")
    with torch.autocast(device, torch.bfloat16):
        out = pyramid(coords)
    assert out.dtype == torch.float32
    assert_close(out, exact(f1, f2, coords))


def test_other_coordinates_are_taken_or_named():
    f1, f2, coords = inputs("cpu")
    pyramid, whole = tp.StereoPyramid(f1, f2), coords.abs().round()
    assert_close(pyramid(whole.to(torch.uint16)), exact(f1, f2, whole))
    with pytest.raises(RuntimeError, match="coords must have the width of f1"):
        pyramid(coords[..., 1:])
    with pytest.raises(RuntimeError, match="memory_format must be"):
        pyramid(coords, torch.channels_last_3d)


def test_one_compiled_graph_stores_the_products_of_any_narrow_image(device):
    graphs = []

    def backend(graph, _):
        graphs.append(graph.code)
        return graph

    compiled = torch.compile(look_up, backend=backend, fullgraph=True, dynamic=True)
    for width in (37, 44, 71):
        given = inputs(device, width)
        assert_close(compiled(*given), exact(*given))
    assert len(graphs) == 1 and "_row_products" in graphs[0]


class LookUp(torch.nn.Module):
    def forward(self, f1, f2, coords):
        return raft_stereo.CorrBlock1D(f1, f2)(coords)


def test_recorded_graphs_serve_narrow_and_wide_images():
    example, width = inputs("cpu"), {3: torch.export.Dim.DYNAMIC}
    graphs = [torch.export.export(LookUp(), example, dynamic_shapes=[width] * 3).module()]
    if hasattr(torch.jit, "script"):
        graphs += [torch.jit.script(LookUp()), torch.jit.trace(LookUp(), example)]
    for given in (inputs("cpu", 50), inputs("cpu", 300)):
        for graph in graphs:
            assert_close(graph(*given), exact(*given))


def test_features_train_through_vmap():
    f1, f2, coords = inputs("cpu")
    f1.requires_grad_()
    outs = torch.vmap(look_up)(f1[None], f2[None], coords[None]), exact(f1, f2, coords)
    assert_close(*(torch.autograd.grad(out.square().sum(), f1)[0] for out in outs))
