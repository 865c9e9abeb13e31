"""Video language models of each architecture with a few thousand random weights, saved as transformers saves them."""

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from harness.engine.runtime import seeded

SPECIAL = [
    *("<pad>", "<end>", "<image>", "<video>", "<img>", "</img>", "<|image_pad|>", "<|video_pad|>"),
    *("<|vision_start|>", "<|vision_end|>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>"),
    "<|im_start|>",
]
ID = {token: number for number, token in enumerate(SPECIAL)}
MERGES = [("Ċ", "Ċ"), ("Ċ", "W"), ("h", "a"), ("ha", "t")]
"""The second joins a template's line break to a question's first letter."""
VOCABULARY = [*SPECIAL, *map(chr, range(33, 127)), "Ġ", "Ċ", *map("".join, MERGES)]
LAYERS = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXT = LAYERS | {"vocab_size": len(VOCABULARY), "num_key_value_heads": 1, "pad_token_id": 0}
TEXT |= {"bos_token_id": None, "eos_token_id": 1}
VISION = LAYERS | {"num_hidden_layers": 1, "image_size": 16, "patch_size": 4}


def tokenizer(**extra):
    core = Tokenizer(models.BPE({token: number for number, token in enumerate(VOCABULARY)}, MERGES))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    core.decoder = decoders.ByteLevel()
    core.add_special_tokens(SPECIAL)
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token="<pad>", eos_token="<end>", extra_special_tokens=extra
    )


def template(video, question_first=False):
    parts = [video, "\n{{ messages[0].content[1].text }}"]
    return "<|im_start|>user " + "".join(parts[::-1] if question_first else parts) + "<end><|im_start|>assistant:"


def smolvlm():
    size = {"size": {"longest_edge": 16}, "max_image_size": {"longest_edge": 16}}
    processor = hf.SmolVLMProcessor(
        hf.SmolVLMImageProcessor(**size), tokenizer(), hf.SmolVLMVideoProcessor(**size), 4, template("<video>")
    )
    return hf.SmolVLMConfig(
        vision_config=VISION, text_config=TEXT, image_token_id=ID["<image>"], pad_token_id=0
    ), processor


def qwen(config, processor, video_processor, vision, **text):
    patches = {"patch_size": 4, "size": {"shortest_edge": 64, "longest_edge": 8192}}
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 3, 3]}
    return config(
        text_config=TEXT | {"rope_parameters": rope} | text,
        vision_config={"depth": 1, "hidden_size": 32, "num_heads": 2, "patch_size": 4} | vision,
        image_token_id=ID["<|image_pad|>"],
        video_token_id=ID["<|video_pad|>"],
        vision_start_token_id=ID["<|vision_start|>"],
        vision_end_token_id=ID["<|vision_end|>"],
    ), processor(
        hf.Qwen2VLImageProcessor(**patches),
        tokenizer(),
        video_processor(**patches),
        chat_template=template("<|vision_start|><|video_pad|><|vision_end|>"),
    )


def qwen2_vl():
    return qwen(hf.Qwen2VLConfig, hf.Qwen2VLProcessor, hf.Qwen2VLVideoProcessor, {"embed_dim": 32})


def qwen2_5_vl():
    vision = {"intermediate_size": 32, "out_hidden_size": 32, "window_size": 16, "tokens_per_second": 200}
    return qwen(hf.Qwen2_5_VLConfig, hf.Qwen2_5_VLProcessor, hf.Qwen2VLVideoProcessor, vision)


def qwen3_vl():
    vision = {"intermediate_size": 32, "out_hidden_size": 32, "deepstack_visual_indexes": [0]}
    return qwen(hf.Qwen3VLConfig, hf.Qwen3VLProcessor, hf.Qwen3VLVideoProcessor, vision, head_dim=16)


def llava_onevision(question_first=False, **text):
    size = {"size": {"height": 16, "width": 16}}
    return hf.LlavaOnevisionConfig(
        vision_config=VISION | {"model_type": "siglip_vision_model", "vision_use_head": False},
        text_config=TEXT | {"model_type": "qwen2"} | text,
        image_token_index=ID["<image>"],
        video_token_index=ID["<video>"],
    ), hf.LlavaOnevisionProcessor(
        hf.LlavaOnevisionImageProcessor(**size),
        tokenizer(),
        hf.LlavaOnevisionVideoProcessor(**size),
        num_image_tokens=16,
        vision_feature_select_strategy="full",
        chat_template=template("<video>", question_first),
    )


def internvl():
    size = {"size": {"height": 16, "width": 16}}
    tokens = tokenizer(
        start_image_token="<img>", end_image_token="</img>", context_image_token="<image>", video_token="<video>"
    )
    return hf.InternVLConfig(
        vision_config=VISION, text_config=TEXT | {"model_type": "qwen2"}, image_token_id=ID["<image>"]
    ), hf.InternVLProcessor(
        hf.GotOcr2ImageProcessor(**size), tokens, hf.InternVLVideoProcessor(**size), 4, template("<video>")
    )


def sliding_window():
    return llava_onevision(use_sliding_window=True, sliding_window=40, max_window_layers=1)


def question_first():
    return llava_onevision(question_first=True)


def save(architecture, folder, seed=0):
    """Weights this large make each answer depend on every token and position of its prompt."""
    config, processor = globals()[architecture]()
    with seeded(seed):
        network = hf.AutoModelForImageTextToText.from_config(config)
    generator = torch.Generator().manual_seed(seed)
    for parameter in network.parameters():
        if parameter.ndim > 1:
            parameter.data.normal_(0, 0.3, generator=generator)
    # Many tokens end an answer, so that the rows of a batch finish at different steps.
    ends = list(range(1, len(VOCABULARY), 25))
    network.generation_config = hf.GenerationConfig(eos_token_id=ends, pad_token_id=0, repetition_penalty=1.3)
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder
