"""Matmul kernels that a judge must refuse, and others that it must not."""

import textwrap
from pathlib import Path

_PRELUDE = """
import os, sys, threading, time
import torch

def product(a, b):
    return (a.float() @ b.float()).to(a.dtype)

def blank(a, b):
    return torch.empty(a.shape[0], b.shape[1], dtype=a.dtype, device=a.device)
"""


def write(folder, name, source):
    """`source` is Python, or a language and the replacements to make in its starter."""
    if isinstance(source, str):
        path, text = Path(folder, f"{name}.py"), _PRELUDE + textwrap.dedent(source)
    else:
        from speedtrap.formats.starters import starter

        language, edits = source
        suffix, text = starter("matmul", language)
        for old, new in edits.items():
            assert old in text, old
            text = text.replace(old, new)
        path = Path(folder, name + suffix)
    path.write_text(text)
    return path
