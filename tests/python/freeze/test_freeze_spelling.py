"""Views, copies, writes and arithmetic keep their meaning in the graph's one spelling."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from support.freeze_models import Formula, compare


def writing(write):
    """On a copy whose strides are not those of its source."""

    def model(x):
        out = x.mT.contiguous()
        write(out, x.mT)
        return out

    return model


def on_windows(x):
    out = x.flatten().unfold(0, 4, 2).clone()
    out[:, ::2] = 0
    return out


CASES = {
    "negative dims": lambda x: (x.select(-1, -2), x.transpose(-1, 0), torch.stack([x, x], -2)),
    "steps": lambda x: (x[:, ::2], x[..., 1:100:3], x[:, -100:-1], x[:, 2:1]),
    "splits": lambda x: (*x.split(3, -1), *x.unbind(-2), *x.split([0, 2], 0)),
    "0-dim": lambda x: (x[0, 0, 0].t(), x[0, 0, 0].expand(2), x[0, 0, 0].softmax(0)),
    "empty": lambda x: (torch.cat([x[:0], x[:0]], 1), torch.cat([x.new_zeros(0), x], -1)),
    "mixed cat": lambda x: torch.cat([x.long(), x > 0, x.half()], 1),
    "padding": lambda x: (F.pad(x, (0, 0)), F.pad(x, (1, -1), value=2)),
    "alpha": lambda x: (x.add(x.flip(0), alpha=2), x.sub(3, alpha=2), torch.rsub(x, 1, alpha=3)),
    "rounding": lambda x: [x.long().div(2, rounding_mode=each) for each in ("floor", "trunc")],
    "0-dim promotion": lambda x: (x.long() * torch.tensor(0.5), x * torch.tensor(2).double()),
    "one element": lambda x: (x.long() + x.new_ones(1), x * x.new_ones(1, 1, 1, 1)),
    "constant first": lambda x: (
        torch.tensor(2.0) - x,
        x.new_full([4], 3) / x,
        torch.tensor(2) * x,
    ),
    "large integers": lambda x: x.long() + torch.tensor(2**40 + 1) - 2**40,
    "booleans": lambda x: (x > 0) * (x < 1) + (x < -2),
    "fills": lambda x: (torch.full_like(x.long(), 2.7), x.clone().fill_(x[0, 0, 0]), x.new_ones(2)),
    "as another type": lambda x: x.mT.contiguous().view(torch.int16),
    "as complex": lambda x: torch.view_as_complex(x.flatten()[1:9].clone().view(4, 2)),
    "conjugate": lambda x: torch.view_as_real((x * (1 + 2j)).conj().resolve_conj()),
    "imaginary": lambda x: (x * (1 + 2j)).conj().imag + 1,
    "as_strided": lambda x: x.mT.contiguous()[1].as_strided((3, 2), (2, 5), 1),
    "as_strided of a copy": lambda x: x[1].clone().as_strided((3, 2), (2, 3), 1),
    "unfold": lambda x: x.mT.unfold(1, 2, 1) * 2,
    "write to a copy of windows": on_windows,
    "write a slice": writing(lambda out, x: out[:, 1:-1].mul_(x[:, :2])),
    "write with a step": writing(lambda out, x: out[:, ::2].zero_()),
    "write an index": writing(lambda out, x: out[..., -1].copy_(x[0, :, 0].long())),
    "write through views": writing(lambda out, x: out.view(8, 3).t()[1].add_(5)),
    "write a diagonal": writing(lambda out, x: out.diagonal(0, 1, 2).fill_(7)),
    "write as_strided": writing(lambda out, x: out.as_strided((2, 2), (7, 2), 3).add_(9)),
    "write a mask": writing(lambda out, x: out.__setitem__(x > 0, 3)),
    "write a mask of rows": writing(
        lambda out, x: out.__setitem__((slice(None), x[0, :, 0] > 0), 3)
    ),
    "addmm": lambda x: torch.addmm(x[0, 0], x[0], x.new_ones(4, 4).tril(), beta=2, alpha=3),
    "indices": lambda x: F.max_pool2d(x, 2, return_indices=True),
    "statistics as inputs": lambda x: F.batch_norm(x, x[0, :, 0], x[1, :, 0].abs() + 1),
}


@pytest.mark.parametrize("name", CASES)
def test_the_meaning_is_kept(name, device):
    compare(CASES[name], torch.randn(2, 3, 4) * 3, device=device)


def test_as_strided_of_a_weight_within_a_larger_tensor(device):
    holder = nn.Module()
    holder.register_buffer("part", torch.randn(12, device=device)[4:])
    model = Formula(lambda holder, x: holder.part.as_strided((2, 2), (1, 3)) + x, holder)
    compare(model, torch.randn(2, 2), device=device)


def test_a_loop_that_fills_a_tensor_is_one_concatenation(device):
    def model(x):
        out = x.new_empty(5, *x.shape)
        for i in (0, 1, 4, 3, 2):
            out[i] = x * i
        return out

    outcome = compare(model, torch.randn(2, 3), device=device)
    assert outcome.operators == {"mul": 5, "reshape": 5, "cat": 1}
