"""Python packs each argument struct as the C++ compiler lays it out."""

import re
import subprocess

from speedtrap.toolchains.native import PACKAGE
from speedtrap.toolchains.structs import read_struct

TYPES = {"i": "int32_t", "q": "int64_t", "f": "float", "d": "double"}


def assertions(struct):
    yield f"sizeof({struct.name}) == {struct.size}"
    for path, code, offset in struct.fields:
        member = "".join(f"[{it}]" if isinstance(it, int) else f".{it}" for it in path)[1:]
        kind = f"std::remove_reference_t<decltype({struct.name}{{}}.{member})>"
        yield f"offsetof({struct.name}, {member}) == {offset}"
        yield (
            f"std::is_same_v<{kind}, {TYPES[code]}>"
            if code in TYPES
            else f"std::is_pointer_v<{kind}>"
        )


def test_each_field_has_its_offset_and_type():
    headers = sorted(PACKAGE.glob("ops/**/*args.h"))
    structs = [
        read_struct(header, name)
        for header in headers
        for name in re.findall(r"^(?:struct|using) (\w+Args)\b", header.read_text(), re.M)
    ]
    assert {"GemmArgs", "BinaryArgs", "RnnCellArgs"} <= {it.name for it in structs}
    source = [f'#include "{it}"' for it in ("cstddef", "type_traits", *headers)]
    source += ["using namespace speedtrap;"]
    source += [f"static_assert({it});" for struct in structs for it in assertions(struct)]
    command = ["c++", "-std=c++17", "-fsyntax-only", f"-I{PACKAGE}", "-xc++", "-"]
    done = subprocess.run(command, input="\n".join(source), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
