"""One rewrite a file: the code that it matches, why that is the same function, and what it becomes.

`models/rewriting/` applies them. Where two match at one place, the earlier in `ALL` is taken.
"""

from speedtrap.models.rewrites import (
    activation,
    gated_mlp,
    head_loss,
    post_norm,
    qkv,
    residual_norm,
    rope,
)

KEEPING_LOGITS = tuple(
    it.REWRITE for it in (gated_mlp, activation, post_norm, residual_norm, qkv, rope)
)
ALL = (*KEEPING_LOGITS, head_loss.REWRITE)
