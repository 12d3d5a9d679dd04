"""A DistributedDataParallel step over two processes gives the gradients of one."""

import os
from datetime import timedelta

import torch
import torch.distributed as dist

import torch_percept as tp
from support import assert_close


class Matcher(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(1)
        self.features = torch.nn.Conv2d(3, 8, 3, padding=1)
        self.flow = torch.nn.Conv2d(8, 2, 1)

    def forward(self, images):
        f1, f2 = self.features(images[:, 0]), self.features(images[:, 1])
        flow = self.flow(f1)
        volumes = [
            tp.sample_cost_volume(f1, f2, flow, 1),
            tp.correlation(f1, f2, patch_size=3),
            tp.FlowPyramid(f1, f2, 2, 1)(flow + 4),
            tp.StereoPyramid(f1, f2, 2, 1)(flow + 4),
            tp.groupwise_cost_volume(f1, f2, 3, 2),
            tp.concat_cost_volume(f1, f2, 3),
        ]
        return sum(volume.square().mean() for volume in volumes)


def gradients(model, images):
    model(images).backward()
    return torch.cat([p.grad.flatten() for p in model.parameters()])


def one_rank(rank, images, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", (folder / "store").as_uri(), timedelta(minutes=2), 2, rank)
    model = torch.nn.parallel.DistributedDataParallel(Matcher())
    torch.save(gradients(model, images.chunk(2)[rank]), folder / f"{rank}.pt")
    dist.destroy_process_group()


def test_two_processes_give_the_gradients_of_one(tmp_path):
    images = torch.randn(4, 2, 3, 10, 12)
    torch.multiprocessing.spawn(one_rank, (images, tmp_path), nprocs=2)
    expected = gradients(Matcher(), images)
    for rank in range(2):
        assert_close(torch.load(tmp_path / f"{rank}.pt"), expected)
