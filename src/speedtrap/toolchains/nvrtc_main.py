"""NVRTC as a command, so that builds run side by side and a crash of the compiler harms nothing.

Usage: nvrtc_main.py [OPTION]... SOURCE -o CUBIN_OR_PTX
"""

import sys
from pathlib import Path


def main() -> int:
    from cuda.bindings import nvrtc

    *options, source, _, target = sys.argv[1:]
    _, program = nvrtc.nvrtcCreateProgram(Path(source).read_bytes(), source.encode(), 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [it.encode() for it in options])
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    sys.stdout.buffer.write(log.rstrip(b"\0"))
    if status:
        return 1
    if target.endswith(".ptx"):
        ptx = bytearray(nvrtc.nvrtcGetPTXSize(program)[1])
        nvrtc.nvrtcGetPTX(program, ptx)
        Path(target).write_bytes(ptx.rstrip(b"\0"))
        return 0
    cubin = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
    nvrtc.nvrtcGetCUBIN(program, cubin)
    Path(target).write_bytes(cubin)
    return 0


if __name__ == "__main__":
    sys.path.pop(0)  # This folder's cuda.py would hide NVIDIA's package of that name.
    sys.exit(main())
