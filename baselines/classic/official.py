"""The tensors of checkpoints written by the official training scripts, under our names.

Each set of rules starts by dropping what the official model never reads.
"""

import re
from collections import defaultdict

import torch
from torch import Tensor

from baselines.renaming import Rules, renamed
from harness.model import Weights

WEIGHT_NORM: Rules = {
    r"weight_g$": "parametrizations.weight.original0",
    r"weight_v$": "parametrizations.weight.original1",
}

HCRN: Rules = {
    r"k_objects_fusion\.0\.": None,
    r"^linguistic_input_unit\.encoder_embed": "embedding",
    r"^linguistic_input_unit\.encoder": "question_lstm",
    r"^visual_input_unit\.": "",
    r"^(clip|video)_level_(motion|question)_cond\.k_objects_fusion\.(\d+)\.(\w+)": r"\1_by_\2.value.\4#\3",
    r"^(clip|video)_level_question_cond\.gate_k_objects_fusion\.(\d+)\.(\w+)": r"\1_by_question.gate.\3#\2",
    r"^(clip|video)_level_motion_proj": r"\1_motion",
    r"^sequence_encoder": "motion_lstm",
    r"^appearance_feat_proj": "appearance",
    r"^question_embedding_proj": "condition",
    r"^feature_aggregation\.q_proj": "pool.question",
    r"^feature_aggregation\.v_proj": "pool.video",
    r"^feature_aggregation\.cat": "pool.joint",
    r"^feature_aggregation\.attn": "pool.score",
    r"^output_unit\.question_proj": "summary",
    r"^output_unit\.classifier\.5": "answer",
    r"^output_unit\.classifier": "hidden",
}

HME: Rules = {
    r"^video_encoder\.|^mm_att\.W[vt]h$": None,
    r"^embed\.": "embedding.",
    r"^lstm_text_1\.(\w+)": r"question_lstm.\1_l0",
    r"^lstm_text_2\.(\w+)": r"question_lstm.\1_l1",
    r"^lstm_video_1([am])\.(\w+)": r"<\1>.lower.\2_l0",
    r"^lstm_video_2([am])\.(\w+)": r"<\1>.upper.\2_l0",
    r"^TpAtt_([am])\.(\w)a$": r"<\1>.attention.\2",
    r"^linear_decoder_att_([am])": r"<\1>.output",
    r"^mm_att\.(\w)a([vt])$": r"reasoner.<\2>.attention.\1",
    r"attention\.W$": "attention.key.weight",
    r"attention\.U$": "attention.query.weight",
    r"attention\.b$": "attention.query.bias",
    r"attention\.V$": "attention.score.weight",
    r"^mm_att\.(video|question)_sum_encoder": r"reasoner.\1.value",
    r"^mm_att\.Vb([vt])$": r"reasoner.<\1>.key.weight",
    r"^mm_att\.bb([vt])$": r"reasoner.<\1>.key.bias",
    r"^mm_att\.Wb$": "reasoner.query.weight",
    r"^mm_att\.wb$": "reasoner.score.weight",
    r"^mm_att\.Whh$": "reasoner.carry.weight",
    r"^mm_att\.bh$": "reasoner.carry.bias",
    r"^lstm_mm_1": "reasoner.lower",
    r"^lstm_mm_2": "reasoner.upper",
    r"^hidden_encoder_1": "reasoner.start",
    r"^hidden_encoder_2": "reasoner.next",
    r"^linear_decoder_mem": "reasoner.output",
    r"^linear_decoder_count_2": "answer",
    r"^mrm_vid\.(\w+)_([am])\.": r"video_memory.<\2>.\1.",
    r"^mrm_vid": "video_memory",
    r"^mrm_txt\.Wxh$": "question_memory.from_word.weight",
    r"^mrm_txt\.bh$": "question_memory.from_word.bias",
    r"^mrm_txt\.Wrh$": "question_memory.from_read.weight",
    r"^mrm_txt\.Whh$": "question_memory.from_state.weight",
    r"^mrm_txt": "question_memory",
    r"hidden_to_content": "content",
    r"read_to_hidden": "update",
    r"(read|write)_prob": r"\1",
    r"<a>": "appearance",
    r"<m>": "motion",
    r"<v>": "video",
    r"<t>": "question",
}

HGA: Rules = {
    r"^(\w*transformer\w*|\w_selfattn|single_attn_\w+|co_\w+_attn|crossover_fusion|fc_fusion)\.": None,
    r"^(video_adj_learner|video_gcn|video_coattn|gcn_atten_pool)\.|_encoder\.compress_": None,
    # The last forward pass leaves a copy of each of these weights, with some of its numbers dropped.
    r"^(compress_c3d|video_fusion|co_attn\..*)\.weight$": None,
    r"weight_raw$": "weight",
    r"^sentence_encoder\.embedding": "embedding",
    r"^sentence_encoder\.upcompress_embedding": "word_input",
    r"^sentence_encoder\.rnn": "question_gru",
    r"^compress_c3d": "motion",
    r"^video_fusion": "merge",
    r"^video_encoder\.project": "video_input",
    r"^video_encoder\.rnn": "video_gru",
    r"^co_attn\.encoder_layers\.0\.linear_": "",
    r"^(question|video)\.": r"\1_side.key.",
    r"^v_(question|video)\.": r"\1_side.value.",
    r"^final_qv": "question_side.output",
    r"^final_vq": "video_side.output",
    r"^adj_learner\.edge_layer_1": "graph.edges.0",
    r"^adj_learner\.edge_layer_2": "graph.edges.2",
    r"^gcn\.layers\.(\d+)\.weight": r"graph.layers.\1",
    r"^fusion\.linear_out": "answer",
    r"^global_fusion\.linear_out": "summary",
    r"fusion\.linear(\d)": r"fusion.inputs.\1",
    r"fusion\.merge_linears(\d)\.(\d+)\.(\w+)": r"fusion.factors.\1.\3#\2",
    **WEIGHT_NORM,
}

PSAC: Rules = {
    # The bias of the co-attention cancels in its softmax.
    r"^ques_encoder\.(model_enc_blks\.|out\.|vqatt\.bias|emb_enc\.self_att\.bias)": None,
    r"\.out\.": ".",
    r"^vid_encoder\.position_enc\.weight": "video.positions",
    r"^vid_encoder\.pos_linear": "video.place",
    r"^vid_encoder\.layer_stack\.0": "video",
    r"slf_attn\.w_qs": "query.weight",
    r"slf_attn\.w_ks": "key.weight",
    r"slf_attn\.w_vs": "value.weight",
    r"slf_attn\.proj\.linear": "output",
    r"slf_attn\.layer_norm": "attention_norm",
    r"pos_ffn\.w_1": "mlp.0",
    r"pos_ffn\.w_2": "mlp.2",
    r"pos_ffn\.layer_norm": "mlp_norm",
    r"a_2$": "weight",
    r"b_2$": "bias",
    r"^ques_encoder\.": "",
    r"^word_emb": "embedding",
    r"^char_emb": "spelling.letters",
    r"^emb\.conv2d": "spelling.convolution",
    r"^emb\.conv1d": "spelling.merge",
    r"^emb\.high\.linear": "spelling.transforms",
    r"^emb\.high\.gate": "spelling.gates",
    r"^emb_enc\.convs\.(\d)\.(\w+)_conv": r"question.\2.\1",
    r"^emb_enc\.norm_C": "question.norms",
    r"^emb_enc\.norm_1": "question.attention_norm",
    r"^emb_enc\.norm_2": "question.mlp_norm",
    r"^emb_enc\.self_att\.mem_conv": "question.key_value",
    r"^emb_enc\.self_att\.query_conv": "question.query",
    r"^emb_enc\.FFN_1": "question.mlp.0",
    r"^emb_enc\.FFN_2": "question.mlp.2",
    r"^vqatt\.trans": "narrow",
    r"^vqatt\.w4V": "co_attention.frame",
    r"^vqatt\.w4Q": "co_attention.word",
    r"^vqatt\.w4mlu": "co_attention.pair",
    r"^vq_resizer": "co_attention.output",
    r"^classifier\.main\.0": "hidden",
    r"^classifier\.main\.3": "answer",
    **WEIGHT_NORM,
}

VISUALBERT: Rules = {r"^model\.pooler\.|position_ids$": None, r"^model\.": "bert.", r"^classifier": "answer"}


def adapted(weights: Weights, rules: Rules) -> Weights:
    """Apply the rules, then stack the tensors that they named `name#1`, `name#2` and so on."""
    result: Weights = {}
    stacks: dict[str, dict[int, Tensor]] = defaultdict(dict)
    for key, tensor in renamed(weights, rules).items():
        name, _, position = key.partition("#")
        if position.isdecimal():
            stacks[name][int(position)] = tensor
        else:
            result[key] = tensor
    return result | {name: torch.stack([parts[i] for i in sorted(parts)]) for name, parts in stacks.items()}


def hme(weights: Weights) -> Weights:
    def as_linear(key: str, tensor: Tensor) -> Tensor:
        """Bare parameters multiply from the other side."""
        if re.search(r"\.[WUVw][a-z]{1,2}$", key):
            return tensor.reshape(len(tensor), -1).T
        return tensor.flatten() if tensor.ndim == 3 else tensor

    return renamed({key: as_linear(key, tensor) for key, tensor in weights.items()}, HME)


def psac(weights: Weights) -> Weights:
    def reshaped(key: str, tensor: Tensor) -> Tensor:
        if re.search(r"\.w_[qkv]s$", key):
            return tensor.mT.flatten(0, 1)
        if ".w4" in key:
            return tensor.flatten()
        return tensor.squeeze(2) if tensor.ndim >= 3 else tensor

    return renamed({key: reshaped(key, tensor) for key, tensor in weights.items()}, PSAC)
