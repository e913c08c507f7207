"""Attention as its definition reads, one sequence at a time. It shares no code with the product."""

import torch


def hidden_keys(scores, causal, window):
    """Which scores do not count, and the queries for which none does."""
    queries, keys = scores.shape[1:]
    behind = torch.arange(keys - queries, keys)[:, None] - torch.arange(keys)
    hidden = ((behind < 0) & causal) | (behind.abs() >= (window or queries + keys))
    hidden = hidden.to(scores.device)
    return hidden, hidden.all(1, keepdim=True)


def one_sequence(q, k, v, causal=False, scale=None, window=None, softcap=None):
    """For (heads, length, size)."""
    k, v = (x.repeat_interleave(len(q) // len(x), 0) for x in (k, v))
    scores = q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    if softcap:
        scores = softcap * (scores / softcap).tanh()
    hidden, sees_none = hidden_keys(scores, causal, window)
    return scores.masked_fill(hidden & ~sees_none, -torch.inf).softmax(-1) * ~sees_none @ v


def attention(q, k, v, causal=False, scale=None, window=None, softcap=None, key_range=None):
    ranges = [(0, k.shape[2])] * len(q) if key_range is None else key_range.tolist()
    outs = [
        one_sequence(q[i], k[i, :, a:b], v[i, :, a:b], causal, scale, window, softcap)
        for i, (a, b) in enumerate(ranges)
    ]
    return torch.stack(outs)


def packed_attention(q, k, v, q_offsets, k_offsets, *options):
    out = torch.zeros_like(q)
    for i in range(len(q_offsets) - 1):
        queries, keys = (slice(*x[i : i + 2].tolist()) for x in (q_offsets, k_offsets))
        parts = (x.transpose(0, 1) for x in (q[queries], k[keys], v[keys]))
        out[queries] = one_sequence(*parts, *options).transpose(0, 1)
    return out


def paged_attention(q, k_pages, v_pages, page_table, key_lengths, *options):
    outs = []
    for i, length in enumerate(key_lengths.tolist()):
        used = page_table[i, : -(-length // k_pages.shape[1])]
        k, v = (x[used].flatten(0, 1)[:length].transpose(0, 1) for x in (k_pages, v_pages))
        outs.append(one_sequence(q[i], k, v, *options))
    return torch.stack(outs)
