"""Working starter files. Each is `<language>/<op>.<suffix>.in` here; in C++ and CUDA, where
there is none, it is a frame around the op's one function in `native/`."""

from pathlib import Path

from speedtrap.core.errors import UsageError, unknown
from speedtrap.formats.outside.problem import OutsideProblem
from speedtrap.formats.starters.outside import starter_for
from speedtrap.ops.registry import get_op

_HERE = Path(__file__).parent
_FRAMED = {"cpp": ".cpp", "cuda": ".cu"}
_SPELLINGS = {"c++": "cpp", "cu": "cuda", "py": "python", "pytorch": "python", "torch": "python"}


def languages(op: str = "*") -> list[str]:
    found = {file.parent.name for file in _HERE.glob(f"*/{op}.*.in")}
    return sorted(found - {"native"} | (_FRAMED.keys() if "native" in found else set()))


def starter(op: str | OutsideProblem, language: str) -> tuple[str, str]:
    """The suffix of the file, and its text."""
    language = _SPELLINGS.get(language.lower(), language.lower())
    if isinstance(op, OutsideProblem):
        return starter_for(op, language)
    get_op(op)
    if language not in languages():
        raise unknown("language", language, languages())
    if language not in languages(op):
        there = ", ".join(languages(op)) or "none"
        raise UsageError(f"{op} has no starter in {language}; it has these: {there}")
    if file := next(_HERE.glob(f"{language}/{op}.*.in"), None):
        return file.with_suffix("").suffix, file.read_text()
    header, _, body = (_HERE / "native" / f"{op}.h.in").read_text().partition("\n\n")
    body = body.replace("@FUNCTION@ ", "__device__ " * (language == "cuda"))
    suffix = _FRAMED[language]
    frame = (_HERE / f"frame{suffix}.in").read_text().replace("@OP@", op)
    return suffix, frame.replace("@HEADER@", header).replace("@BODY@\n", body)
