"""Weights with ResNet50's layout and a sliver of its size, so that tests need no download."""

import safetensors.torch
import torch


def tiny_resnet(folder, seed=0, wide=48, narrow=12):
    random, state = torch.Generator().manual_seed(seed), {}

    def add(convolution, norm, inputs, outputs, size):
        weight = torch.randn(outputs, inputs, size, size, generator=random)
        state[f"{convolution}.weight"] = weight / (inputs * size * size) ** 0.5
        for name, centre in {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}.items():
            state[f"{norm}.{name}"] = centre + 0.1 * torch.randn(outputs, generator=random)

    add("conv1", "bn1", 3, wide, 7)
    for block in ("layer1.0", "layer2.0", "layer3.0", "layer4.0", "layer4.1"):
        for n, shape in enumerate([(wide, narrow, 1), (narrow, narrow, 3), (narrow, wide, 1)], 1):
            add(f"{block}.conv{n}", f"{block}.bn{n}", *shape)
        if block.endswith(".0"):
            add(f"{block}.downsample.0", f"{block}.downsample.1", wide, wide, 1)
    safetensors.torch.save_file(state, folder / "model.safetensors")
    return str(folder)
