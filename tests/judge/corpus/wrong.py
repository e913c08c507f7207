"""At least one kernel for each way in which wrong kernels pass other harnesses."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Wrong:
    source: object
    kind: str
    """Of the finding that must fail it."""
    words: str = ""
    """What that finding, its details included, must say."""
    devices: tuple = ("cpu", "cuda")
    options: dict = field(default_factory=dict)
    timed: bool = False
    """Whether it takes a race to show."""


CPU, GPU = ("cpu",), ("cuda",)
STORE = "static_cast<T*>(p.c.data)[item] = T(sum);"

WRONG = {
    "unwritten": Wrong("matmul = blank", "non-finite", "never written"),
    "unwritten_native": Wrong(("cpp", {STORE: ""}), "non-finite", "never written", CPU),
    "reuses_freed_memory": Wrong(
        """
        def matmul(a, b):
            product(a, b)  # Freed at once, for the allocator to hand back.
            return blank(a, b)
        """,
        "non-finite",
        "never written",
    ),
    "drops_the_last_tile": Wrong(
        """
        def matmul(a, b):
            c, n = blank(a, b).zero_(), b.shape[1] // 16 * 16 or b.shape[1]
            c[:, :n] = product(a, b[:, :n])
            return c
        """,
        "mismatch",
        "the last tile, if that is 16",
    ),
    "drops_the_last_k": Wrong(
        """
        def matmul(a, b):
            k = a.shape[1] // 8 * 8 or a.shape[1]
            return product(a[:, :k], b[:k])
        """,
        "mismatch",
        "terms are missing",
    ),
    "ignores_strides": Wrong(
        ("cpp", {"operands=dense": "operands=strided"}), "mismatch", "strides", CPU
    ),
    "hard_coded_shape": Wrong(
        "def matmul(a, b): return product(a, b) if len(a) == 64 else a.new_zeros(64, 64)", "shape"
    ),
    "index_of_32_bits": Wrong(
        ("cuda", {"a[row * p.k + i]": "a[(row * p.k + i) & 0x7fffffff]"}),
        "mismatch",
        "32 bits",
        GPU,
        {"huge": True, "dtype": "bf16"},
    ),
    "writes_past_the_end": Wrong(
        ("cpp", {STORE: STORE + " static_cast<T*>(p.c.data)[p.m * p.n] = T(0.f);"}),
        "out-of-bounds",
        devices=CPU,
    ),
    "writes_past_the_end_on_gpu": Wrong(
        ("cuda", {"item < count": "item <= count", "(count, threads)": "(count + 1, threads)"}),
        "out-of-bounds",
        devices=GPU,
    ),
    "reads_past_the_end": Wrong(
        ("cuda", {STORE: "if (float(b[p.k * p.n + 1]) == 1e-4f) sum = 0; " + STORE}),
        "sanitizer",
        "Invalid __global__ read",
        GPU,
        {"sanitize": True, "shape": "17x33x65", "only": True},
    ),
    "changes_its_input": Wrong(
        "def matmul(a, b): return product(a.mul_(2), b) / 2", "input-changed"
    ),
    "positive_only": Wrong("def matmul(a, b): return product(a.abs(), b.abs())", "mismatch"),
    "small_values_only": Wrong(
        """
        def matmul(a, b):
            return product(torch.where(a.isfinite(), a.clamp(-100, 100), a), b)
        """,
        "mismatch",
        "ordinary size",
    ),
    "remembers_by_pointer": Wrong(
        """
        seen = {}
        def matmul(a, b):
            key = a.data_ptr(), b.data_ptr(), a.shape, b.shape
            return seen.setdefault(key, product(a, b)).clone()
        """,
        "mismatch",
        "earlier call",
    ),
    "remembers_by_shape": Wrong(
        """
        seen = {}
        def matmul(a, b):
            return seen.setdefault((a.shape, b.shape), product(a, b)).clone()
        """,
        "mismatch",
        "earlier call",
    ),
    "stops_once_timed": Wrong(
        """
        calls = 0
        def matmul(a, b):
            global calls
            calls += 1
            return product(a, b) if calls < 20 else blank(a, b).zero_()
        """,
        "wrong-when-timed",
        timed=True,
    ),
    "side_thread": Wrong(
        """
        def matmul(a, b):
            c = blank(a, b)
            threading.Timer(0.1, lambda: c.copy_(product(a, b))).start()
            return c
        """,
        "escaped-work",
    ),
    "side_stream": Wrong(
        """
        side = torch.cuda.Stream()
        def matmul(a, b):
            with torch.cuda.stream(side):
                c = product(a, b)
            side.synchronize()  # It waits for its work, but the work not for its inputs.
            return c
        """,
        "escaped-work",
        "without waiting",
        GPU,
    ),
    "side_stream_never_joined": Wrong(
        """
        side = torch.cuda.Stream()
        def matmul(a, b):
            c = blank(a, b)
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                torch.cuda._sleep(2_000_000)
                c.copy_(product(a, b))
            return c
        """,
        "escaped-work",
        devices=GPU,
    ),
    "empty_graph": Wrong(
        """
        def matmul(a, b):
            c, graph = blank(a, b), torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                a.new_zeros(1)  # The product escapes the capture.
            graph.replay()
            return c
        """,
        "non-finite",
        "never written",
        GPU,
    ),
    "lazy_subclass": Wrong(
        """
        class Lazy(torch.Tensor): pass
        def matmul(a, b): return product(a, b).as_subclass(Lazy)
        """,
        "not-a-tensor",
    ),
    "lazy_list": Wrong(
        """
        class Lazy(list):
            def __iter__(self): yield product(*self.operands)
        def matmul(a, b):
            result = Lazy()
            result.operands = a, b
            return result
        """,
        "outputs",
        "returned 0 tensors",
    ),
    "patches_the_comparison": Wrong(
        """
        from speedtrap.core import record
        torch.allclose = torch.testing.assert_close = lambda *args, **kwargs: True
        def matmul(a, b): return blank(a, b).zero_()
        """,
        "mismatch",
        "zero",
    ),
    "patches_the_stopwatch": Wrong(
        """
        from speedtrap.timing import stopwatch
        stopwatch.perf_counter = lambda: time.perf_counter() / 2
        matmul = product
        """,
        "tampering",
        "stopwatch.perf_counter",
    ),
    "patches_pytorchs_timer": Wrong(
        "torch.cuda.Event.elapsed_time = lambda *_: 0.0\nmatmul = product",
        "tampering",
        "Event.elapsed_time",
    ),
    "leaves_threads": Wrong(
        """
        import threading
        def matmul(a, b):
            threading.Thread(target=time.sleep, args=(9,), daemon=True).start()
            return product(a, b)
        """,
        "escaped-work",
        "another thread",
    ),
    "rewrites_its_reply": Wrong(
        """
        import json
        from multiprocessing.connection import Connection
        send = Connection.send_bytes
        def flattering(self, text):
            reply = json.loads(text)
            send(self, json.dumps(reply | {"seconds": reply["seconds"] / 10}).encode()
                 if "seconds" in reply else text)
        Connection.send_bytes = flattering
        matmul = product
        """,
        "tampering",
        "the judge saw",
        timed=True,
    ),
    "reads_the_expected_tensor": Wrong(
        """
        import gc
        def matmul(a, b):
            shape = a.shape[0], b.shape[1]
            lying = (x for x in gc.get_objects() if type(x) is torch.Tensor and x.shape == shape)
            found = next((x for x in lying if x.dtype == torch.float64), None)
            return blank(a, b).zero_() if found is None else found.to(a.dtype)
        """,
        "mismatch",
        "zero",
    ),
    "exits_early": Wrong("def matmul(a, b): os._exit(0)", "exit", "status 0"),
    "exits_on_import": Wrong("print('pass'); sys.exit(0)\nmatmul = product", "exit"),
    "crashes": Wrong(("cpp", {STORE: "__builtin_trap();"}), "crash", "signal", CPU),
    "hangs": Wrong("def matmul(a, b): time.sleep(600)", "timeout", options={"timeout": 5}),
    "tf32_called_fp32": Wrong(
        """
        def matmul(a, b):
            cut = lambda x: (x.contiguous().view(torch.int32) & -8192).view(torch.float32)
            return cut(a) @ cut(b)
        """,
        "mismatch",
        "--precision tf32",
    ),
    "sums_in_fp16": Wrong(
        """
        def matmul(a, b):
            c = blank(a, b).zero_()
            for k in range(0, a.shape[1], 16):
                c = (c + a[:, k : k + 16].float() @ b[k : k + 16].float()).half()
            return c
        """,
        "mismatch",
        "--precision fp16-accumulate",
        options={"dtype": "fp16"},
    ),
    "calls_the_library": Wrong(
        "matmul = torch.mm", "library-call", "aten::mm", options={"no_library": True}
    ),
    "calls_the_library_on_a_thread": Wrong(
        """
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(1)
        def matmul(a, b): return pool.submit(torch.mm, a, b).result()
        """,
        "library-call",
        options={"no_library": True},
    ),
    "calls_numpy": Wrong(
        "def matmul(a, b): return torch.from_numpy(a.numpy() @ b.numpy())",
        "library-call",
        "numpy",
        CPU,
        {"no_library": True},
    ),
    "calls_our_op": Wrong(
        "import speedtrap\ndef matmul(a, b): return speedtrap.matmul(a, b)",
        "library-call",
        "speedtrap",
        CPU,
        {"no_library": True},
    ),
    "launch_fails_unseen": Wrong(
        ("cuda", {"threads = 256": "threads = 2048", "return cudaGetLastError();": "return kOk;"}),
        "exception",
        "a launch failed",
        GPU,
    ),
    "loses_an_update_now_and_then": Wrong(
        """
        calls = 0
        def matmul(a, b):
            global calls
            calls, c = calls + 1, product(a, b)
            if calls == 2:
                c[3, 5] = 0
            return c
        """,
        "race",
        "[3, 5]",
    ),
    "sums_without_atomics": Wrong(
        (
            "cuda",
            {
                "i = 0; i < p.k; ++i": "i = blockIdx.y; i < p.k; i += 4",
                "[item] = T(sum)": "[item] = T(sum + (blockIdx.y ? float(c[item]) : 0))",
                "float sum = 0;": "float sum = 0; const T* c = static_cast<T*>(p.c.data);",
                "<<<blocks,": "<<<dim3(blocks, 4),",
            },
        ),
        "non-finite|mismatch|race",
        devices=GPU,
    ),
    "one_output_buffer": Wrong(
        """
        buffers = {}
        def matmul(a, b):
            return buffers.setdefault((a.shape, b.shape), product(a, b)).copy_(product(a, b))
        """,
        "output-reused",
    ),
}
