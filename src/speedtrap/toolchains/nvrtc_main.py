"""NVRTC as a command, so that builds run side by side and a crash of the compiler harms nothing.

Usage: nvrtc_main.py LIBNVRTC [OPTION]... SOURCE -o CUBIN_OR_PTX

It imports next to nothing: importing cuda-bindings takes a sixth as long as a GEMM's build.
"""

import ctypes
import os
import sys
from ctypes import byref


def load(path: str) -> ctypes.CDLL:
    """NVRTC opens a second library by name alone, and would not look in its own folder."""
    nvrtc, major, minor = ctypes.CDLL(path), ctypes.c_int(), ctypes.c_int()
    nvrtc.nvrtcVersion(byref(major), byref(minor))
    name = f"libnvrtc-builtins.so.{major.value}.{minor.value}"
    if os.path.exists(builtins := os.path.join(os.path.dirname(os.path.realpath(path)), name)):
        ctypes.CDLL(builtins)
    return nvrtc


def main() -> int:
    library, *options, source, _, target = sys.argv[1:]
    nvrtc, program = load(library), ctypes.c_void_p()

    def output(kind: str) -> bytes:
        size = ctypes.c_size_t()
        nvrtc[f"nvrtcGet{kind}Size"](program, byref(size))
        data = ctypes.create_string_buffer(size.value)
        nvrtc[f"nvrtcGet{kind}"](program, data)
        return data.raw if kind == "CUBIN" else data.value

    with open(source, "rb") as file:
        nvrtc.nvrtcCreateProgram(byref(program), file.read(), os.fsencode(source), 0, None, None)
    words = (ctypes.c_char_p * len(options))(*map(os.fsencode, options))
    status = nvrtc.nvrtcCompileProgram(program, len(options), words)
    sys.stdout.buffer.write(output("ProgramLog"))
    if status:
        return 1
    with open(target, "wb") as result:
        result.write(output("PTX" if target.endswith(".ptx") else "CUBIN"))
    return 0


if __name__ == "__main__":
    sys.exit(main())
