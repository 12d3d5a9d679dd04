"""Modules."""

from typing import Any

import torch
from torch import Tensor

from torch_percept._norm import batch_norm_act

__all__ = ["BatchNormAct"]

_ACTIVATIONS = ("none", "relu", "leaky_relu", "silu")


class BatchNormAct(torch.nn.Module):
    """`batch_norm_act` with the state of a `torch.nn.BatchNorm`, whose `state_dict` it loads.

    The statistics stay frozen in training mode too; the weight and the bias learn.
    """

    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        *,
        affine: bool = True,
        activation: str = "none",
        negative_slope: float = 0.01,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if activation not in _ACTIVATIONS:
            raise ValueError(f"activation must be one of {_ACTIVATIONS}, got {activation!r}")
        self.num_features = num_features
        self.eps = float(eps)
        self.affine = affine
        self.activation = activation
        self.negative_slope = float(negative_slope)
        zeros = torch.zeros(num_features, device=device, dtype=dtype)
        self.weight = torch.nn.Parameter(zeros + 1) if affine else None
        self.bias = torch.nn.Parameter(zeros.clone()) if affine else None
        self.register_buffer("running_mean", zeros)
        self.register_buffer("running_var", zeros + 1)
        self.register_buffer("num_batches_tracked", torch.tensor(0, device=device))

    @classmethod
    def from_batch_norm(
        cls, bn: torch.nn.Module, activation: str = "none", *, negative_slope: float = 0.01
    ) -> "BatchNormAct":
        """With copies of the state of a `BatchNorm`, `SyncBatchNorm` or `FrozenBatchNorm2d`."""
        source: Any = bn
        mean = getattr(bn, "running_mean", None)
        if mean is None or torch.nn.parameter.is_lazy(mean):
            raise ValueError(f"bn must have running statistics, got {bn!r}")
        fused = cls(
            len(mean),
            source.eps,
            affine=source.weight is not None,
            activation=activation,
            negative_slope=negative_slope,
            device=mean.device,
        )
        for name in ("weight", "bias"):
            value = getattr(bn, name)
            if value is not None:
                value = torch.nn.Parameter(value.detach().clone(), value.requires_grad)
            setattr(fused, name, value)
        for name, _ in list(fused.named_buffers()):
            if (value := getattr(bn, name, None)) is not None:
                setattr(fused, name, value.detach().clone())
        return fused.train(bn.training)

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        return batch_norm_act(
            x,
            self.running_mean,
            self.running_var,
            self.weight,
            self.bias,
            self.eps,
            residual=residual,
            activation=self.activation,
            negative_slope=self.negative_slope,
        )

    def extra_repr(self) -> str:
        return f"{self.num_features}, eps={self.eps}, activation={self.activation!r}"

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        # Old checkpoints and frozen norms have no counter. The dictionary is PyTorch's own copy.
        counter = torch.tensor(0) if self.num_batches_tracked.is_meta else self.num_batches_tracked
        state.setdefault(f"{prefix}num_batches_tracked", counter)
        super()._load_from_state_dict(state, prefix, *rest)
