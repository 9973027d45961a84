"""One guided chunk, beside a 100-step DDPM of Diffusion Policy's size: `python benchmarks/efp_latency.py POLICY...`.

The U-Net has the layers of Diffusion Policy's keypoint model (Chi et al., 2023), with random weights.
Times are CPU time, on one thread.
"""

import sys
import time
from itertools import pairwise
from pathlib import Path

import torch
from report import show
from torch import nn

import entropy_ctrl as ec

WIDTHS, KERNEL, CONDITION = (256, 512, 1024), 5, 256 + 2 * 20  # the step's embedding, and two observations
HORIZON, ACTIONS, DENOISING_STEPS = 16, 2, 100


def convolution(inputs, outputs):
    return nn.Sequential(nn.Conv1d(inputs, outputs, KERNEL, padding="same"), nn.GroupNorm(8, outputs), nn.Mish())


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.first, self.second = convolution(inputs, outputs), convolution(outputs, outputs)
        self.film = nn.Linear(CONDITION, 2 * outputs)
        self.skip = nn.Identity() if inputs == outputs else nn.Conv1d(inputs, outputs, 1)

    def forward(self, x, condition):
        scale, shift = self.film(condition)[..., None].chunk(2, 1)
        return self.second(scale * self.first(x) + shift) + self.skip(x)


class Level(nn.Module):
    def __init__(self, inputs, outputs, resample):
        super().__init__()
        self.first, self.second, self.resample = Block(inputs, outputs), Block(outputs, outputs), resample

    def forward(self, x, condition):
        return self.second(self.first(x, condition), condition)


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        halve = [*(nn.Conv1d(width, width, 3, 2, 1) for width in WIDTHS[:-1]), nn.Identity()]
        self.down = nn.ModuleList(map(Level, (ACTIONS, *WIDTHS), WIDTHS, halve))
        self.middle = Level(WIDTHS[-1], WIDTHS[-1], None)
        self.up = nn.ModuleList(
            Level(2 * wide, narrow, nn.ConvTranspose1d(narrow, narrow, 4, 2, 1))
            for wide, narrow in pairwise(WIDTHS[::-1])
        )
        self.last = nn.Sequential(convolution(WIDTHS[0], WIDTHS[0]), nn.Conv1d(WIDTHS[0], ACTIONS, 1))

    def forward(self, x, condition):
        skips = []
        for level in self.down:
            skips.append(level(x, condition))
            x = level.resample(skips[-1])
        x = self.middle(x, condition)
        for level in self.up:
            x = level.resample(level(torch.cat([x, skips.pop()], 1), condition))
        return self.last(x)


def milliseconds(function, repeats):
    times = []
    for _ in range(repeats):
        began = time.process_time()
        function()
        times.append(1e3 * (time.process_time() - began))
    return times


def time_chunks(source):
    policy = ec.load_policy(source)
    actor = policy.bind(1)
    actor.observations[:] = policy.metadata.samples["obs"][0]
    times = milliseconds(lambda: (actor.drop_chunk(), actor.run()), 1000)
    show(f"{Path(source).stem}: a chunk", times, "ms")


@torch.inference_mode()
def time_ddpm():
    torch.set_num_threads(1)
    network, condition = UNet(), torch.randn(1, CONDITION)

    def sample(steps=DENOISING_STEPS):
        x = torch.randn(1, ACTIONS, HORIZON)
        for _ in range(steps):
            x = x - 0.01 * network(x, condition) + 0.01 * torch.randn_like(x)

    sample(2)
    millions = sum(weight.numel() for weight in network.parameters()) / 1e6
    show(f"a U-Net of {millions:.0f} M weights, {DENOISING_STEPS} steps", milliseconds(sample, 3), "ms", digits=4)


if __name__ == "__main__":
    for source in sys.argv[1:]:
        time_chunks(source)
    time_ddpm()
