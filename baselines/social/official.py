"""The names in the released checkpoints. A task model inside a translator's file, which lacks the heads, fits too."""

from baselines.renaming import Rules, renamed
from harness.model import Weights

BILSTM = {
    r"^(base_model|video_encoder)\.": "faces.",
    r"^faces\.conv1": "faces.trunk.0.0",
    r"^faces\.bn1": "faces.trunk.0.1",
    r"^faces\.layer": "faces.trunk.",
    r"^faces\.fc1": "faces.output.0",
    r"^faces\.fc2": "faces.output.2",
    r"^audio_encoder\.conv1": "voice.trunk.stem.0",
    r"^audio_encoder\.bn1": "voice.trunk.stem.2",
    r"^audio_encoder\.layer": "voice.trunk.layer",
    r"^audio_encoder\.attention": "voice.attention",
    r"^audio_encoder\.fc": "voice.output",
    r"^last_layer1": "head.0",
    r"^last_layer2": "head.1",
}
TALKNET = {
    r"^(model\.)?(?=visual|audio|cross|self)": "backbone.",
    r"visualFrontend\.frontend3D": "lips.0",
    r"visualFrontend\.resnet\.layer": "lips.",
    r"(lips\.\d)\.downsample": r"\1.shortcut",
    r"conv1a": "first.0",
    r"\.bn1a": ".first.1",
    r"conv2a": "first.3",
    r"outbna": "first_norm",
    r"conv1b": "second.0",
    r"\.bn1b": ".second.1",
    r"conv2b": "second.3",
    r"outbnb": "second_norm",
    r"visualTCN\.net": "temporal",
    r"visualConv1D\.net": "narrow",
    r"net\.1": "norm",
    r"net\.2": "depthwise",
    r"net\.3": "activation",
    r"net\.4\.gamma": "scale",
    r"net\.4\.beta": "shift",
    r"net\.5": "pointwise",
    r"audioEncoder\.conv1": "voice.stem.0",
    r"audioEncoder\.bn1": "voice.stem.1",
    r"audioEncoder": "voice",
    r"crossA2V": "hear",
    r"crossV2A": "see",
    r"selfAV": "fuse",
    r"^lossAV\.FC": "heads.0",
    r"^lossA\.FC": "heads.1",
    r"^lossV\.FC": "heads.2",
}
GATED_RESNET = {
    **{rf"(voice.*)\.layer{stage + 1}": rf"\1.stages.{stage}" for stage in range(4)},
    r"(voice.*)\.downsample": r"\1.shortcut",
    r"\.se\.fc": ".gate",
}
UNUSED: Rules = {r"torchfb|criterion|resnet\.layer1\.downsample": None}
"""The fixed mel tables, the weights of the loss, and a shortcut that TalkNet stores but never runs."""


def bilstm(weights: Weights) -> Weights:
    return renamed(weights, {**UNUSED, **BILSTM, **GATED_RESNET})


def talknet(weights: Weights) -> Weights:
    weights = renamed(weights, {**UNUSED, **TALKNET, **GATED_RESNET})
    # The one 3D kernel has a single input channel, so its time axis can take the channels' place.
    return {name: tensor.flatten(1, 2) if tensor.ndim == 5 else tensor for name, tensor in weights.items()}
