"""The rules that every operator's gradients follow."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from support import LAYOUTS, TOLERANCE, assert_close, at_thread_counts, in_a_forked_worker
from support.cases import every_case, every_operator


@pytest.fixture
def deterministic():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


def assert_all_close(actual, expected, dtype=None):
    for pair in zip(actual, expected, strict=True):
        assert_close(*pair, dtype)


@every_case
@pytest.mark.parametrize("dtype", TOLERANCE, ids=str)
def test_match_the_reference(case, backend, dtype):
    inputs = case.inputs(backend, dtype)
    grad = torch.randn(case(*inputs).shape).to(dtype)
    assert_all_close(case.gradients(inputs, grad), case.reference_gradients(inputs, grad), dtype)


@every_operator
def test_gradcheck(case, device):
    leaves = case.differentiable(case.inputs(device, torch.float64, batch=1))
    assert torch.autograd.gradcheck(case, leaves, fast_mode=True, nondet_tol=1e-12)


@every_operator
def test_each_input_alone(case, device):
    inputs = case.inputs(device)
    grad = torch.randn_like(case(*inputs))
    for index, expected in enumerate(case.gradients(inputs, grad)):
        leaves = [x.detach().requires_grad_(i == index) for i, x in enumerate(inputs)]
        case(*leaves).backward(grad)
        assert_close(leaves[index].grad, expected)


@every_operator
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_strides_do_not_matter(case, backend, layout, dtype):
    inputs, strided = case.inputs(backend, dtype), LAYOUTS[layout]
    grad = torch.randn_like(case(*inputs))
    actual = case.gradients([strided(x) for x in inputs], strided(grad))
    assert_all_close(actual, case.gradients(inputs, grad), dtype)


@every_operator
def test_the_expanded_gradient_of_a_sum(case, backend):
    leaves = case.differentiable(case.inputs(backend))
    out = case(*leaves)
    expected = case.reference_gradients(leaves, torch.ones_like(out))
    assert_all_close(torch.autograd.grad(out.sum(), leaves), expected)


@every_operator
def test_the_result_can_be_changed_in_place(case):
    inputs = case.inputs("cpu")
    grad = torch.randn_like(case(*inputs))
    actual = case.gradients(inputs, grad, lambda *x: case(*x).relu_())
    assert_all_close(actual, case.reference_gradients(inputs, grad * (case(*inputs) > 0)))


@every_operator
def test_empty_batch(case, device):
    inputs = case.inputs(device, batch=0)
    grads = case.gradients(inputs, case(*inputs))
    assert [g.shape for g in grads] == [x.shape for x in inputs]


@every_operator
def test_under_autocast(case, device):
    inputs = [x.bfloat16().float() for x in case.inputs(device)]
    grad = torch.randn_like(case(*inputs)).bfloat16()
    actual = case.gradients(inputs, grad, torch.autocast(device, torch.bfloat16)(case.__call__))
    assert all(g.dtype == torch.float32 for g in actual)
    assert_all_close(actual, case.reference_gradients(inputs, grad), torch.bfloat16)


@every_operator
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16], ids=str)
@pytest.mark.usefixtures("deterministic")
def test_repeat_bit_for_bit_when_asked(case, backend, dtype):
    inputs = case.inputs(backend, dtype, batch=1, grow=20)
    grad = torch.randn_like(case(*inputs))
    first = case.gradients(inputs, grad)
    assert_all_close(first, case.reference_gradients(inputs, grad), dtype)
    for again in at_thread_counts(lambda: case.gradients(inputs, grad)):
        assert all(map(torch.equal, again, first))


@every_operator
@pytest.mark.parametrize("magnitude", [0, 1e-20, 1e20])
@pytest.mark.usefixtures("deterministic")
def test_deterministic_gradients_of_any_magnitude(case, device, magnitude):
    inputs = case.inputs(device)
    grad = magnitude * torch.randn_like(case(*inputs))
    assert_all_close(case.gradients(inputs, grad), case.reference_gradients(inputs, grad))


@every_operator
@pytest.mark.usefixtures("deterministic")
def test_an_overflow_reaches_the_loss_scaler(case, device):
    inputs = case.inputs(device, torch.float16)
    grad = torch.full_like(case(*inputs), torch.inf)
    assert not any(g.isfinite().all() for g in case.gradients(inputs, grad))


@every_operator
@pytest.mark.parametrize("outlier", [1e9, torch.nan])
@pytest.mark.usefixtures("deterministic")
def test_one_image_never_affects_another(case, device, outlier):
    inputs = case.inputs(device)
    grad = torch.randn_like(case(*inputs))
    expected = case.gradients([x[1:] for x in inputs], grad[1:])
    for x in (*inputs[: case.features], grad):
        x[0].view(-1)[77] = outlier
    assert_all_close([g[1:] for g in case.gradients(inputs, grad)], expected)


@every_operator
def test_forward_mode_raises(case):
    first, *others = case.inputs("cpu")
    with torch.autograd.forward_ad.dual_level(), pytest.raises(RuntimeError, match="jvp"):
        case(torch.autograd.forward_ad.make_dual(first, torch.ones_like(first)), *others)


@every_operator
def test_threads_at_once_and_a_forked_worker(case):
    inputs = case.inputs("cpu", grow=20)
    grad = torch.randn_like(case(*inputs))
    expected = case.gradients(inputs, grad)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: case.gradients(inputs, grad), range(8)))
    # PyTorch cannot run its autograd engine after a fork if that has started a GPU's thread.
    if not torch.cuda.is_available():
        results.append(in_a_forked_worker(lambda: case.gradients(inputs, grad)))
    assert all(all(map(torch.equal, grads, expected)) for grads in results)


@every_operator
@pytest.mark.cuda
def test_tensors_past_2_to_the_31_elements(case):
    """A batch of one image repeated, which also passes the 65,535 of a grid's other dimensions."""
    inputs = case.inputs("cuda", torch.float16, batch=1, grow=8)
    grad = torch.randn_like(out := case(*inputs))
    batch = 2**31 // max(inputs[0].numel(), out.numel()) + 2
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 70 << 30:
        pytest.skip("needs 70 GB on the GPU")

    def repeated(x):
        return x.expand(batch, *x.shape[1:]).contiguous()

    leaves = case.differentiable([repeated(x) for x in inputs])
    big = case(*leaves)
    assert torch.equal(big[-1:], out)
    grads = torch.autograd.grad(big, leaves, repeated(grad))
    assert_all_close([g[-1:] for g in grads], case.gradients(inputs, grad), torch.float16)
    del leaves, big, grads
    torch.cuda.empty_cache()
