"""The tutorial's diagrams. They are sketches, and show no measurement.

A row is a label and boxes, as "text:width" with commas between; a box with no text is a gap.
A row with no boxes is a heading. A box's first word picks its colour.
"""

import svg

_LEFT, _ROW = 150, 30
_COLOURS = {
    **dict.fromkeys(["load", "cp.async", "ldmatrix", "a", "b", "left", "right"], svg.BLUE),
    **dict.fromkeys(["multiply", "mma", "sums"], svg.ORANGE),
    **dict.fromkeys(["write", "copy", "free"], svg.GREEN),
}
_TIME = ("Time runs to the right, in one block", "")


def _steps(pattern: str, count: int) -> str:
    return ",".join(pattern.replace("#", str(step)) for step in range(count))


DIAGRAMS = {
    "lanes": [
        ("One buffer; time runs to the right", ""),
        ("Copies", _steps("load #:2,:2", 3)),
        ("Arithmetic", _steps(":2,multiply #:2", 3)),
        ("Two buffers and cp.async", ""),
        ("Copies", _steps("load #:2", 3)),
        ("Arithmetic", ":2," + _steps("multiply #:2", 3)),
    ],
    "v0": [
        _TIME,
        ("Global → shared", _steps("cp.async #:7,:10", 2)),
        ("Shared → registers", _steps(":7,ldmatrix:3,:2,ldmatrix:3,:2", 2)),
        ("Tensor cores", _steps(":10,mma:2,:3,mma:2", 2)),
    ],
    "v1": [
        _TIME,
        ("Copy engine", _steps("load #:3,:2", 3)),
        ("Tensor cores", _steps(":3,multiply #:2", 3)),
    ],
    "v2": [
        _TIME,
        ("Stage 0", "load 0:2,multiply 0:2,load 2:2,multiply 2:2,load 4:2"),
        ("Stage 1", "load 1:2,:2,multiply 1:2,load 3:2,multiply 3:2"),
    ],
    "v3": [
        ("The life of one stage; time runs to the right", ""),
        ("Producer warp", "wait for empty:3,load:3,:5,load:3"),
        ("Barriers", ":5,full:1,:4,empty:1,:2,full:1"),
        ("Consumer warps", "work on other stages:6,multiply:4,work on other stages:4"),
    ],
    "v4": [
        ("One stage, and the tile that it feeds", ""),
        ("Both read", ":2,b 64 × 256:8"),
        ("Warpgroup 0", "a 64 × 64:2,sums 64 × 256:8"),
        ("Warpgroup 1", "a 64 × 64:2,sums 64 × 256:8"),
        ("The order of tiles, with bands two tiles high", ""),
        ("First band", "0:2,2:2,4:2,6:2,8:2"),
        (" ", "1:2,3:2,5:2,7:2,9:2"),
        ("Second band", "18:2,16:2,14:2,12:2,10:2"),
        (" ", "19:2,17:2,15:2,13:2,11:2"),
    ],
    "v5": [
        ("One warpgroup that waits for every group; time runs to the right", ""),
        ("Warps", _steps("issue #:2,:4", 3)),
        ("Tensor cores", _steps(":2,multiply #:4", 3)),
        ("One that leaves a group running", ""),
        ("Warps", "issue 0:2,issue 1:2,:2,issue 2:2"),
        ("Tensor cores", ":2," + _steps("multiply #:4", 3)),
    ],
    "v6": [
        ("The 65,536 registers of a multiprocessor", ""),
        ("128 × 256 in fp32", "sums take half:1,free for all else:1"),
        ("256 × 256 in fp32", "sums take every one:2"),
        ("256 × 256 in fp16", "sums take half:1,free for all else:1"),
    ],
    "v7": [
        ("A block for each tile; time runs to the right", ""),
        ("Producer", _steps("start:1,load tile #:5,:3", 2)),
        ("Consumers", _steps(":2,multiply tile #:5,write:2", 2)),
        ("One block that stays", ""),
        ("Producer", "start:1,load tile 0:5,load tile 1:7"),
        ("Consumers", ":2," + _steps("multiply tile #:5,write:2", 2)),
    ],
    "v8": [
        ("One stage in each block of a cluster, and who loads its parts", ""),
        ("Block 0", "a by block 0:1,left half of b by block 0:1,right half of b by block 1:1"),
        ("Block 1", "a by block 1:1,left half of b by block 0:1,right half of b by block 1:1"),
    ],
    "v9": [
        ("Direct stores; time runs to the right", ""),
        ("Consumers", "multiply tile 0:6,write to global:4,multiply tile 1:6"),
        ("TMA stores", ""),
        ("Consumers", "multiply tile 0:6,write:2,multiply tile 1:6"),
        ("Copy engine", ":7,copy to global:4"),
    ],
    "hopper": [
        ("Deferred writes; time runs to the right", ""),
        ("Tensor cores", _steps("multiply tile #:5", 3)),
        ("Consumer warps", ":5,write tile 0:3,:2,write tile 1:3"),
        ("Ping-pong", ""),
        ("Warpgroup 0", "multiply tile 0:5,write tile 0:3,:2,multiply tile 2:5"),
        ("Warpgroup 1", ":5,multiply tile 1:5,write tile 1:3"),
    ],
}


def draw(name: str) -> str:
    rows = [
        (label, [(box.split(":")[0], int(box.split(":")[1])) for box in boxes.split(",") if box])
        for label, boxes in DIAGRAMS[name]
    ]
    unit = (svg.WIDTH - _LEFT - 8) / max(sum(width for _, width in boxes) for _, boxes in rows)
    parts = []
    for index, (label, boxes) in enumerate(rows):
        x, y = _LEFT, _ROW * (index + 0.5)
        parts.append(
            svg.text(x - 10, y, label, "end") if boxes else svg.text(8, y, label, bold=True)
        )
        for words, width in boxes:
            if words:
                colour = _COLOURS.get(words.split()[0], svg.GREY)
                parts.append(svg.box(x + 1, y - 13, width * unit - 2, 26, colour))
                parts.append(svg.text(x + width * unit / 2, y, words, "middle"))
            x += width * unit
    return svg.picture(_ROW * len(rows) + 4, parts)
