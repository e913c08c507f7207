"""A launcher and its cubin are built from different headers, and must agree on every struct."""

import re

from speedtrap.toolchains.native import PACKAGE


def test_no_struct_holds_a_tensor_map_whose_alignment_depends_on_the_header():
    sources = [it for it in PACKAGE.rglob("*") if it.suffix in (".h", ".cuh", ".cu")]
    member = re.compile(r"(?m)^ +(alignas\S+ )?CUtensorMap \w+(, \w+)*;")
    assert sources and [it.name for it in sources if member.search(it.read_text())] == []
