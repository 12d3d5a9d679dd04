"""The rules that every operator follows, eagerly."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import torch_percept as tp
from support import (
    LAYOUTS,
    TOLERANCE,
    assert_close,
    at_thread_counts,
    in_a_forked_worker,
    on_a_busy_stream,
)
from support.cases import every_case, every_cost_volume, every_operator


@every_case
@pytest.mark.parametrize("dtype", TOLERANCE, ids=str)
def test_matches_the_reference(case, backend, dtype):
    inputs = case.inputs(backend, dtype)
    out = case(*inputs)
    assert out.dtype == dtype
    assert out.device == inputs[0].device
    assert_close(out, case.reference(*inputs))


@every_operator
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_strides_do_not_matter(case, backend, layout, dtype):
    inputs = case.inputs(backend, dtype)
    actual, expected = case(*map(LAYOUTS[layout], inputs)), case(*inputs)
    assert_close(actual, expected)
    assert torch.equal(actual, expected) or not case.sums_in_order


@every_operator
@pytest.mark.parametrize("dim", [0, 1, 2, 3])
def test_expanded_inputs(case, backend, dim):
    inputs = [x.narrow(dim, 0, 1).expand_as(x) for x in case.inputs(backend)]
    assert_close(case(*inputs), case.reference(*inputs))


@every_operator
def test_empty_batch(case, device):
    assert case(*case.inputs(device, batch=0)).shape == (0, *case(*case.inputs(device)).shape[1:])


@every_operator
def test_meta_tensors(case):
    out, real = case(*case.inputs("meta")), case(*case.inputs("cpu"))
    assert (out.shape, out.stride(), out.dtype) == (real.shape, real.stride(), real.dtype)


@every_operator
def test_repeats_bit_for_bit_at_any_thread_count(case, backend):
    inputs = case.inputs(backend, grow=20)
    expected = case(*inputs)
    assert all(torch.equal(out, expected) for out in at_thread_counts(lambda: case(*inputs)))


@every_operator
def test_threads_call_at_once(case, device):
    calls = [case.inputs(device) for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda inputs: case(*inputs), calls))
    assert all(map(torch.equal, results, (case(*inputs) for inputs in calls)))


@every_cost_volume
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_autocast_narrows_the_features_alone(case, device, dtype):
    inputs = case.inputs(device)
    with torch.autocast(device, dtype):
        out = case(inputs[0].to(dtype), *inputs[1:])
    assert out.dtype == dtype
    narrowed = [x.to(dtype) if i < case.features else x for i, x in enumerate(inputs)]
    assert torch.equal(out, case(*narrowed))


@pytest.mark.parametrize(
    "call",
    [
        lambda f1, f2: tp.groupwise_cost_volume(f1, f2, 1),
        lambda f1, f2: tp.FlowPyramid(f1, f2, 1, 0)(f1.new_zeros(1, 2, 1, 1)),
        lambda f1, f2: tp.StereoPyramid(f1, f2, 1, 0)(f1.new_zeros(1, 2, 1, 1)),
    ],
)
def test_a_sum_beyond_float16_is_scaled_first(device, call):
    features = torch.full((1, 256, 1, 1), 32.0, device=device)
    assert torch.equal(call(features.half(), features.half()).float(), call(features, features))


@every_cost_volume
def test_a_missing_tensor_is_named(case):
    inputs = case.inputs("cpu")
    in_a_list = r"'List\[Tensor\]' for argument 'maps'"  # PyTorch refuses that itself
    for index in range(len(inputs)):
        with pytest.raises(RuntimeError, match=rf"\w+ must be .* an undefined tensor|{in_a_list}"):
            case(*inputs[:index], None, *inputs[index + 1 :])


@every_operator
def test_a_meta_tensor_among_real_ones_is_refused(case):
    first, *others = case.inputs("cpu")
    with pytest.raises(RuntimeError, match=r"must be on the device of .*meta.*got cpu"):
        case(first.to("meta"), *others)


@every_operator
def test_forked_worker_after_the_parent_used_threads(case):
    inputs = case.inputs("cpu", grow=20)
    expected = case(*inputs)
    assert torch.equal(in_a_forked_worker(lambda: case(*inputs)), expected)


@every_operator
@pytest.mark.cuda
def test_runs_on_the_current_stream(case):
    inputs = case.inputs("cuda")
    out = on_a_busy_stream(lambda late: case(*late), inputs)
    assert torch.equal(out, case(*inputs))


@every_operator
@pytest.mark.cuda
def test_runs_on_the_tensors_device(case):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    inputs = case.inputs("cuda:1")
    assert_close(case(*inputs), case.reference(*inputs))
    assert torch.cuda.current_device() == 0


@every_operator
@pytest.mark.cuda
def test_refuses_mixed_devices(case):
    first, *others = case.inputs("cpu")
    with pytest.raises(RuntimeError, match=r"must be on the device of .*cuda:0.*got cpu"):
        case(first.cuda(), *others)


@every_operator
@pytest.mark.cuda
def test_batch_beyond_65535(case):
    inputs = case.inputs("cuda", torch.float16, batch=1)
    out = case(*(x.expand(66_000, *x.shape[1:]) for x in inputs))
    assert torch.equal(out, case(*inputs).expand_as(out))
