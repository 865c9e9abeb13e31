"""Official checkpoints and the hub's ViT under our names."""

import torch
from torch.nn import functional as F

from baselines.hub import hub_weights
from baselines.renaming import Rules, renamed
from baselines.text import adapt_text, pretrained_text
from harness.model import Weights

VIT = "google/vit-base-patch16-224"

_VIDEO: Rules = {
    r"^video_model\.": "video.",
    r"\.cloned_blocks\.": ".coarse_blocks.",
    r"\.cls_token": ".cls",
    r"\.large_pos_embed": ".coarse_position",
    r"\.pos_embed": ".space_position",
    r"\.temporal_embed": ".time_position",
    r"\.patch_embed\.proj": ".patches",
    r"\.attn\.alpha_i2t": ".to_text.gate",
    r"\.attn\.qkv_text_i2t": ".to_text.key_value",
    r"\.attn\.qkv_i2t": ".to_text.query",
    r"\.attn\.proj_i2t": ".to_text.out",
    r"\.attn\.norm_i2t_i": ".to_text.norm",
    r"attn\.proj\.": "attn.out.",
    r"\.timeattn\.": ".time.",
    r"\.attn\.": ".space.",
    r"\.norm3\.": ".time.norm.",
    r"\.norm1\.": ".space.norm.",
    r"\.norm2\.": ".mlp_norm.",
    r"\.mlp\.fc1": ".expand",
    r"\.mlp\.fc2": ".contract",
}

_FUSION: Rules = {
    r"^(txt_proj|vid_proj|cross_modal_\w+|mlm_score|itm_score|video_model\.(norm|cls_token))\b": None,
    r"^cls_token": "video.cls",
    r"^alpha$": "video.coarse_to_fine",
    r"^belta$": "video.coarse_from_fine",
    **_VIDEO,
    r"^(video|text|norm)\.": r"towers.\1.",
    r"^projector_1": "head.0",
    r"^projector_2": "head.3",
}

_DUAL: Rules = {
    r"^video_model\.norm": "norm",
    r"^txt_proj\.1": "text_projection",
    r"^vid_proj\.0": "video_projection",
    **_VIDEO,
    r"^(video|text|norm|text_projection|video_projection)\.": r"towers.\1.",
}

_VIT: Rules = {
    r"^(?!vit\.)|^vit\.pooler": None,
    r"^vit\.embeddings\.cls_token": "video.cls",
    r"^vit\.embeddings\.position_embeddings": "video.space_position",
    r"^vit\.embeddings\.patch_embeddings\.projection": "video.patches",
    r"^vit\.layernorm": "norm",
    r"^vit\.encoder\.layer": "video.blocks",
    r"attention\.attention": "space",
    r"attention\.output\.dense": "space.out",
    r"layernorm_before": "space.norm",
    r"layernorm_after": "mlp_norm",
    r"intermediate\.dense": "expand",
    r"output\.dense": "contract",
}

NOT_IN_IMAGENET = ("*.time.*", "*.time_position", "*.to_text.*", "*.to_video.*", "*_projection.*")


def fusion(weights: Weights) -> Weights:
    """EgoVLPv2 and MFAS."""
    return renamed(adapt_text(weights, "text_model"), _FUSION)


def dual(weights: Weights) -> Weights:
    """EgoVLP."""
    return renamed(adapt_text(weights, "text_model"), _DUAL)


def imagenet(text_source: str) -> Weights:
    weights = renamed(hub_weights(VIT), _VIT)
    for name in [name for name in weights if ".query." in name]:
        parts = [weights.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        weights[name.replace("query", "qkv")] = torch.cat(parts)
    return renamed(weights | pretrained_text(hub_weights(text_source)), {r"^": "towers."})


def with_frames(weights: Weights, frames: int) -> Weights:
    """Stretch the time embedding to more frames, or cut it to fewer, as the official code does."""
    name = "towers.video.time_position"
    if name not in weights:
        return weights
    size = max(frames, weights[name].shape[1])
    stretched = F.interpolate(weights[name].float().mT, size, mode="linear", align_corners=True).mT
    return weights | {name: stretched[:, :frames]}
