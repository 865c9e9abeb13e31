"""Divided attention on a GPU, in place: no token is copied into its group.

A group is the `members` patches that attend to each other, then CLS in one more slot. CLS as a query gets a partial
result from each group, and these are merged by their log-sum-exp; as a key of that query, it counts in group 0 only.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor


@triton.jit
def _place(heads: tl.constexpr, members, groups, TILE: tl.constexpr):  # type: ignore[no-untyped-def]
    """This program's tile, head, group and video. Neighbours share a group, and so the cache."""
    program, tiles = tl.program_id(0), members // TILE + 1
    head, rest = program // tiles % heads, program // tiles // heads
    return program % tiles, head, rest % groups, (rest // groups).to(tl.int64)


@triton.jit
def _tokens(slots, group, members, groups, OVER_TIME: tl.constexpr):  # type: ignore[no-untyped-def]
    """The token in each slot. Slots past CLS repeat it, so that loads need no mask."""
    patch = slots * groups + group if OVER_TIME else group * members + slots
    return tl.where(slots < members, 1 + patch, 0)


@triton.jit
def _scores(query, key, rows, columns, keep, group, members, WIDTH: tl.constexpr):  # type: ignore[no-untyped-def]
    """Scaled for exp2. `keep` points at each column's flag, or is None."""
    visible = columns <= members
    if keep is not None:
        visible &= tl.load(keep) != 0
    repeated = (rows == members)[:, None] & ((columns == members) & (group > 0))[None, :]
    scores = tl.dot(query, tl.trans(key)) * (1.4426950408889634 * WIDTH**-0.5)
    return tl.where(visible[None, :] & ~repeated, scores, -1e30)


@triton.jit(do_not_specialize=["members", "groups"])
def _forward(  # type: ignore[no-untyped-def]
    qkv, keep, out, lse, cls_out, cls_lse, members, groups,
    HEADS: tl.constexpr, WIDTH: tl.constexpr, OVER_TIME: tl.constexpr, TILE: tl.constexpr, STEP: tl.constexpr,
):  # fmt: skip
    tile, head, group, video = _place(HEADS, members, groups, TILE)
    first, channels, part = video * (1 + members * groups), tl.arange(0, WIDTH)[None, :], HEADS * WIDTH
    qkv += first * 3 * part + head * WIDTH + channels
    rows = tile * TILE + tl.arange(0, TILE)
    tokens = _tokens(rows, group, members, groups, OVER_TIME)
    query = tl.load(qkv + tokens[:, None] * 3 * part)
    peak, total = tl.full([TILE], -1e30, tl.float32), tl.zeros([TILE], tl.float32)
    mixed = tl.zeros([TILE, WIDTH], tl.float32)
    for start in range(0, members + 1, STEP):
        columns = start + tl.arange(0, STEP)
        others = _tokens(columns, group, members, groups, OVER_TIME)
        key = tl.load(qkv + others[:, None] * 3 * part + part)
        value = tl.load(qkv + others[:, None] * 3 * part + 2 * part)
        flags = None if keep is None else keep + first + others
        scores = _scores(query, key, rows, columns, flags, group, members, WIDTH)
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, fade = tl.exp2(scores - higher[:, None]), tl.exp2(peak - higher)
        peak, total = higher, total * fade + tl.sum(weights, 1)
        mixed = tl.dot(weights.to(value.dtype), value, mixed * fade[:, None])
    mixed = (mixed * (1 / total)[:, None]).to(out.dtype.element_ty)
    # One store serves both: a patch's row goes to its token, and CLS's row to this group's partial result.
    own, partial = (first + tokens) * HEADS + head, (video * groups + group) * HEADS + head
    is_patch, used = rows < members, rows <= members
    target = tl.multiple_of(tl.where(is_patch, out + own * WIDTH, cls_out + partial * WIDTH), 16)
    tl.store(target[:, None] + channels, mixed, used[:, None])
    tl.store(tl.where(is_patch, lse + own, cls_lse + partial), peak + tl.log2(total), used)


@triton.jit(do_not_specialize=["tokens", "groups"])
def _merge(  # type: ignore[no-untyped-def]
    cls_out, cls_lse, out, lse, tokens, groups, HEADS: tl.constexpr, WIDTH: tl.constexpr, GROUPS: tl.constexpr
):  # fmt: skip
    """CLS's result in one head of one video, from each group's partial one."""
    video, head = tl.program_id(0).to(tl.int64), tl.program_id(1)
    group, channels = tl.arange(0, GROUPS), tl.arange(0, WIDTH)
    partial, own = (video * groups + group) * HEADS + head, video * tokens * HEADS + head
    partial_lse = tl.load(cls_lse + partial, group < groups, -1e30)
    partial_out = tl.load(cls_out + partial[:, None] * WIDTH + channels[None, :], (group < groups)[:, None], 0.0)
    peak = tl.max(partial_lse)
    shares = tl.exp2(partial_lse - peak)
    tl.store(out + own * WIDTH + channels, tl.sum(partial_out * shares[:, None], 0) / tl.sum(shares))
    tl.store(lse + own, peak + tl.log2(tl.sum(shares)))


@triton.jit(do_not_specialize=["members", "groups"])
def _backward(  # type: ignore[no-untyped-def]
    qkv, keep, out, d_out, lse, d_qkv, d_cls, members, groups,
    HEADS: tl.constexpr, WIDTH: tl.constexpr, OVER_TIME: tl.constexpr, TILE: tl.constexpr, STEP: tl.constexpr,
):  # fmt: skip
    """The gradients of one tile's tokens, as queries of the whole group and then as its keys and values."""
    tile, head, group, video = _place(HEADS, members, groups, TILE)
    first, channels, part = video * (1 + members * groups), tl.arange(0, WIDTH)[None, :], HEADS * WIDTH
    qkv += first * 3 * part + head * WIDTH + channels
    offset = first * part + head * WIDTH + channels
    lse += first * HEADS + head
    slots = tile * TILE + tl.arange(0, TILE)
    tokens = _tokens(slots, group, members, groups, OVER_TIME)
    own, partial = d_qkv + (first + tokens) * 3 * part, d_cls + (video * groups + group) * 3 * part
    target = tl.multiple_of(tl.where(slots < members, own, partial), 16)[:, None] + head * WIDTH + channels
    used = (slots <= members)[:, None]

    query, upstream = tl.load(qkv + tokens[:, None] * 3 * part), tl.load(d_out + offset + tokens[:, None] * part)
    mean = tl.sum(upstream.to(tl.float32) * tl.load(out + offset + tokens[:, None] * part), 1)[:, None]
    norm = tl.load(lse + tokens * HEADS)[:, None]
    d_query = tl.zeros([TILE, WIDTH], tl.float32)
    for start in range(0, members + 1, STEP):
        columns = start + tl.arange(0, STEP)
        others = _tokens(columns, group, members, groups, OVER_TIME)
        keys = tl.load(qkv + others[:, None] * 3 * part + part)
        values = tl.load(qkv + others[:, None] * 3 * part + 2 * part)
        flags = None if keep is None else keep + first + others
        weights = tl.exp2(_scores(query, keys, slots, columns, flags, group, members, WIDTH) - norm)
        d_scores = weights * (tl.dot(upstream, tl.trans(values)) - mean)
        d_query = tl.dot(d_scores.to(keys.dtype), keys, d_query)
    tl.store(target, d_query * WIDTH**-0.5, used)

    key, value = tl.load(qkv + tokens[:, None] * 3 * part + part), tl.load(qkv + tokens[:, None] * 3 * part + 2 * part)
    own_flags = None if keep is None else keep + first + tokens
    d_key, d_value = tl.zeros([TILE, WIDTH], tl.float32), tl.zeros([TILE, WIDTH], tl.float32)
    for start in range(0, members + 1, STEP):
        rows = start + tl.arange(0, STEP)
        askers = _tokens(rows, group, members, groups, OVER_TIME)
        queries = tl.load(qkv + askers[:, None] * 3 * part)
        upstreams = tl.load(d_out + offset + askers[:, None] * part, (rows <= members)[:, None], 0.0)
        means = tl.sum(upstreams.to(tl.float32) * tl.load(out + offset + askers[:, None] * part), 1)[:, None]
        scores = _scores(queries, key, rows, slots, own_flags, group, members, WIDTH)
        shares = tl.exp2(scores - tl.load(lse + askers * HEADS)[:, None])
        d_shares = shares * (tl.dot(upstreams, tl.trans(value)) - means)
        d_key = tl.dot(tl.trans(d_shares.to(queries.dtype)), queries, d_key)
        d_value = tl.dot(tl.trans(shares.to(upstreams.dtype)), upstreams, d_value)
    tl.store(target + part, d_key * WIDTH**-0.5, used)
    tl.store(target + 2 * part, d_value, used)


def _division(qkv: Tensor, frames: int, over_time: bool) -> tuple[int, int]:
    """The members of a group, and the number of groups."""
    patches = (qkv.shape[1] - 1) // frames
    return (frames, patches) if over_time else (patches, frames)


def _tiling(members: int, backward: bool) -> dict[str, int]:
    """The fastest on an H100."""
    if members < 32:
        return {"TILE": 32, "STEP": 32, "num_warps": 1, "num_stages": 1}
    return {"TILE": 64, "STEP": 64 if backward else 32, "num_warps": 4, "num_stages": 3}


def _launch(kernel: triton.JITFunction, tensors: tuple[Tensor | None, ...], frames: int, over_time: bool) -> None:
    qkv = tensors[0]
    assert qkv is not None
    videos, _, _, heads, width = qkv.shape
    members, groups = _division(qkv, frames, over_time)
    tiling = _tiling(members, kernel is _backward)
    programs = videos * groups * heads * (members // tiling["TILE"] + 1)
    kernel[(programs,)](
        *(t if t is None else t.contiguous() for t in tensors), members, groups, heads, width, over_time, **tiling
    )


@torch.library.custom_op("ego_harness::divided_attention", mutates_args=())
def attend(qkv: Tensor, frames: int, over_time: bool, keep: Tensor | None) -> tuple[Tensor, Tensor]:
    """The attended values [batch, tokens, heads, head width], and each query's log-sum-exp in base 2."""
    out, lse = _empty_outputs(qkv)
    groups = _division(qkv, frames, over_time)[1]
    cls_out, cls_lse = out.new_empty(len(qkv), groups, *out.shape[2:]), lse.new_empty(len(qkv), groups, lse.shape[2])
    _launch(_forward, (qkv, keep, out, lse, cls_out, cls_lse), frames, over_time)
    videos, tokens, heads, width = out.shape
    _merge[videos, heads](cls_out, cls_lse, out, lse, tokens, groups, heads, width, triton.next_power_of_2(groups))
    return out, lse


@attend.register_fake
def _empty_outputs(qkv: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    videos, tokens, _three, heads, width = qkv.shape
    return qkv.new_empty(videos, tokens, heads, width), qkv.new_empty(videos, tokens, heads, dtype=torch.float32)


@torch.library.custom_op("ego_harness::divided_attention_backward", mutates_args=())
def _gradient(
    qkv: Tensor, keep: Tensor | None, out: Tensor, lse: Tensor, d_out: Tensor, frames: int, over_time: bool
) -> Tensor:
    d_qkv = qkv.new_empty(qkv.shape)
    d_cls = qkv.new_empty(len(qkv), _division(qkv, frames, over_time)[1], *qkv.shape[2:])
    _launch(_backward, (qkv, keep, out, d_out, lse, d_qkv, d_cls), frames, over_time)
    d_qkv[:, 0] = d_cls.sum(1, dtype=torch.float32)
    return d_qkv


def _remember(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    qkv, ctx.frames, ctx.over_time, keep = inputs
    ctx.save_for_backward(qkv, keep, *output)


def _differentiate(ctx: Any, d_out: Tensor, _d_lse: Tensor) -> tuple[Tensor, None, None, None]:
    return _gradient(*ctx.saved_tensors, d_out, ctx.frames, ctx.over_time), None, None, None


_gradient.register_fake(lambda qkv, *_: qkv.new_empty(qkv.shape))
attend.register_autograd(_differentiate, setup_context=_remember)
