"""The models under tests/python/saved/, which hold every operator that a file can name.

A release that adds operators or changes a format adds a folder, with the package of that release:

    PYTHONPATH=tests/python python -m support.saved_models tests/python/saved/VERSION
"""

import sys
from pathlib import Path

import torch
from torch.fx.experimental.proxy_tensor import make_fx

import torch_percept as tp
from support.plain_cases import PLAIN
from torch_percept.compat import flownet2, mmcv, raft, raft_stereo, sample_cv_op, torchvision


class Volumes(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = tp.nn.BatchNormAct(4, activation="silu")
        self.block = torchvision.CorrBlock(num_levels=2, radius=1)
        self.pairs = torch.nn.ModuleList([flownet2.Correlation(1, 3, 1, 2, 1), mmcv.Correlation()])
        self.sample = sample_cv_op.SampleCV(1, 0)

    def forward(self, x: list[torch.Tensor]):
        f1, f2, position = self.norm(x[0], x[1]), x[1], x[2]
        volumes = [
            tp.sample_cost_volume(f1, f2, position, (1, 0)),
            tp.correlation(f1, f2, patch_size=2),
            tp.groupwise_cost_volume(f1, f2, 2, 2),
            tp.concat_cost_volume(f1, f2, 2),
            raft.CorrBlock(f1, f2, 2, 0)(position),
            raft_stereo.CorrBlock1D(f1, f2, 2, 1)(position),
            self.sample(f1, f2, position),
        ]
        for pair in self.pairs:
            volumes.append(pair(f1, f2))
        return volumes


class Call(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x: list[torch.Tensor]):
        return self.function(x)


def _with_gradients(model, inputs):
    """A graph that names the backward operators."""

    def step(x):
        leaves = [each.detach().requires_grad_(each.is_floating_point()) for each in x]
        loss = sum(volume.square().sum() for volume in model(leaves))
        grads = torch.autograd.grad(loss, [each for each in leaves if each.requires_grad])
        return [grad.detach() for grad in grads]

    return Call(make_fx(step)(inputs))


def main(folder):
    torch.manual_seed(0)
    volumes = Volumes().requires_grad_(False)
    for values in volumes.norm.state_dict().values():
        values.copy_(torch.rand(values.shape) + 1)
    maps = [torch.randn(1, channels, 4, 6) for channels in (4, 4, 2)]
    plain = [(case.function, case.inputs("cpu", 2)) for case in PLAIN]
    stages = Call(lambda x: [y for (f, _), own in zip(plain, x, strict=True) for y in f(own)])
    scatter = next(pair for pair in plain if pair[0].__name__ == "scatter_pillars")
    folder.mkdir(parents=True, exist_ok=True)
    calls = {}

    def export(name, model, inputs, decompose=False):
        program = torch.export.export(model, (inputs,))
        program = program.run_decompositions() if decompose else program
        for node in program.graph.nodes:  # these hold the paths of the machine that saves
            node.meta.pop("stack_trace", None)
            node.meta.pop("from_node", None)
        program.example_inputs = None
        torch.export.save(program, folder / name)
        calls[name] = (inputs, model(inputs))

    torch.save(volumes.state_dict(), folder / "state.pt")
    torch.jit.script(volumes).save(folder / "script.pt")
    calls["script.pt"] = calls["state.pt"] = (maps, volumes(maps))
    export("volumes.pt2", volumes, maps)
    export("decomposed.pt2", volumes, maps, decompose=True)
    export("gradients.pt2", _with_gradients(volumes, maps), maps)
    export("scatter_gradient.pt2", _with_gradients(*scatter), scatter[1])
    export("stages.pt2", stages, [inputs for _, inputs in plain])
    torch.save(calls, folder / "calls.pt")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
