"""Saves the models that saved_models_test.cpp runs. Usage: save_models.py FOLDER [DEVICE...]"""

import sys
from pathlib import Path

import torch

import torch_percept as tp


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = tp.nn.BatchNormAct(8, activation="silu")
        self.norm.running_mean += torch.arange(8) / 8

    def forward(self, f1, f2, position):
        f1 = self.norm(f1, f2) * 2
        return (
            tp.sample_cost_volume(f1, f2, position, (1, 2)),
            tp.correlation(f1, f2, patch_size=3),
            tp.FlowPyramid(f1, f2, 2, 1)(position),
            tp.StereoPyramid(f1, f2, 2, 1)(position),
            tp.groupwise_cost_volume(f1, f2, 4, 2),
            tp.concat_cost_volume(f1, f2, 4),
        )


def main(folder, devices):
    folder.mkdir(parents=True, exist_ok=True)
    if hasattr(torch.jit, "script"):
        torch.jit.script(Model()).save(folder / "script.pt")
    for device in devices:
        inputs = tuple(torch.randn(2, channels, 10, 12, device=device) for channels in (8, 8, 2))
        sizes = [{0: torch.export.Dim.DYNAMIC}] * 3
        program = torch.export.export(Model().to(device), inputs, dynamic_shapes=sizes)
        torch._inductor.aoti_compile_and_package(program, package_path=f"{folder / device}.pt2")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or ["cpu", *["cuda"] * tp.cuda_available()])
