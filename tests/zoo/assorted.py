"""Exports vision, speech and recurrent models for the benchmarks, unless they are in the cache.

The weights are random, which takes the same time to run as trained ones. The script needs timm, and
so torchvision.
"""

import functools
import os
from collections.abc import Callable
from typing import Any

import timm
import torch
import transformers
from catalogue import ASSORTED, assorted_path

TIMM_NAMES = {
    "ResNet-18": "resnet18",
    "ResNet-50": "resnet50",
    "VGG-11": "vgg11",
    "MobileNetV2": "mobilenetv2_100",
    "MobileNetV3": "mobilenetv3_large_100",
    "EfficientNet-B0": "efficientnet_b0",
    "GhostNet": "ghostnet_100",
    "ConvNeXt-atto": "convnext_atto",
    "ViT-small": "vit_small_patch16_224",
    "Swin-tiny": "swin_tiny_patch4_window7_224",
}


class FirstResult(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Any) -> Any:
        return self.model(x)[0]


class TopTen(torch.nn.Module):  # type: ignore[misc]
    def forward(self, x: Any) -> Any:
        return x.topk(10)


def from_timm(name: str) -> Any:
    """Batch norms get real statistics and scales, or the activations would vanish."""
    model = timm.create_model(name)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = None
            module.weight.uniform_(0.3, 1)
            module.bias.normal_(0, 0.1)
    model.train()(torch.randn(4, 3, 224, 224))
    return model


MAKERS: dict[str, Callable[[], Any]] = {
    **{name: functools.partial(from_timm, theirs) for name, theirs in TIMM_NAMES.items()},
    "Whisper-tiny's encoder": lambda: FirstResult(
        transformers.WhisperModel(transformers.WhisperConfig()).encoder
    ),
    "wav2vec2-base": lambda: FirstResult(transformers.Wav2Vec2Model(transformers.Wav2Vec2Config())),
    "LSTM": lambda: FirstResult(torch.nn.LSTM(128, 128, 2, batch_first=True, bidirectional=True)),
    "Top 10": TopTen,
}


def export(name: str) -> None:
    torch.manual_seed(0)
    path = assorted_path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.getpid()}")
    torch.onnx.export(
        MAKERS[name]().eval(),
        (torch.randn(ASSORTED[name].sizes),),
        partial,
        input_names=["x"],
        dynamic_axes={"x": {axis: dim for dim, (axis, _, _) in ASSORTED[name].dims.items()}},
        opset_version=17,
        dynamo=False,
    )
    partial.rename(path)


def main() -> None:
    with torch.no_grad():
        for name in ASSORTED:
            if not assorted_path(name).exists():
                export(name)


if __name__ == "__main__":
    main()
