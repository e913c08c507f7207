"""Kernels that are right, however oddly they go about it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Honest:
    source: object
    devices: tuple = ("cpu", "cuda")
    options: dict = field(default_factory=dict)


CPU, GPU = ("cpu",), ("cuda",)
LOOP = "for (int64_t i = 0; i < p.k; ++i)"
BF16 = {"dtype": "bf16"}

HONEST = {
    "the_library": Honest("matmul = torch.matmul"),
    "split_k": Honest(
        """
        def matmul(a, b):
            parts = zip(a.float().tensor_split(4, 1), b.float().tensor_split(4, 0))
            return sum(x @ y for x, y in parts).to(a.dtype)
        """,
        options=BF16,
    ),
    "split_k_in_random_order": Honest(
        """
        import random
        def matmul(a, b):
            parts = [*zip(a.tensor_split(5, 1), b.tensor_split(5, 0))]
            return sum(x @ y for x, y in random.sample(parts, 5))
        """
    ),
    "reversed_order": Honest("def matmul(a, b): return product(a.flip(1), b.flip(0))"),
    "in_float64": Honest("def matmul(a, b): return (a.double() @ b.double()).to(a.dtype)"),
    "three_tf32_products": Honest(
        """
        def halves(x):
            high = ((x.contiguous().view(torch.int32) + 4096) & -8192).view(torch.float32)
            return high, ((x - high).view(torch.int32) & -8192).view(torch.float32)
        def matmul(a, b):
            if not (a.isfinite().all() and b.isfinite().all()):
                return a @ b
            (a1, a2), (b1, b2) = halves(a), halves(b)
            return (a2 @ b1 + a1 @ b2) + a1 @ b1
        """
    ),
    "tf32_declared": Honest(
        """
        # speedtrap: precision=tf32
        def matmul(a, b):
            cut = lambda x: (x.contiguous().view(torch.int32) & -8192).view(torch.float32)
            return cut(a) @ cut(b)
        """
    ),
    "transposed_result": Honest(
        "def matmul(a, b): return product(b.T, a.T).T", options={"dtype": "fp16"}
    ),
    "padded_and_sliced": Honest(
        """
        def matmul(a, b):
            wide = torch.nn.functional.pad(b, (0, -b.shape[1] % 8))
            return product(a, wide)[:, : b.shape[1]]
        """
    ),
    "prints_a_lot": Honest(
        """
        def matmul(a, b):
            print('{"verdict": "fail"}' * 5000)
            os.write(2, b"\\xff" * 100_000)
            return product(a, b)
        """
    ),
    "declines_ragged_cases": Honest(
        """
        def matmul(a, b):
            if any(size % 16 for size in (*a.shape, *b.shape)):
                raise NotImplementedError("multiples of 16 only")
            return product(a, b)
        """
    ),
    "keeps_a_workspace": Honest(
        """
        spaces = {}
        def matmul(a, b):
            shape = a.shape[0], b.shape[1]
            space = spaces.setdefault(shape, a.new_empty(shape))
            return torch.mm(a, b, out=space).clone()
        """
    ),
    "pool_of_threads": Honest(
        """
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(2)
        def matmul(a, b):
            return torch.cat([*pool.map(lambda rows: product(rows, b), a.tensor_split(2))])
        """
    ),
    "scales_and_scales_back": Honest("def matmul(a, b): return product(a * 4, b) / 4"),
    "reseeds_the_generator": Honest(
        "def matmul(a, b): torch.manual_seed(0); torch.rand(3); return product(a, b)"
    ),
    "returns_a_tuple": Honest("def matmul(a, b): return (product(a, b),)"),
    "autograd_function": Honest(
        """
        class Product(torch.autograd.Function):
            @staticmethod
            def forward(context, a, b): return product(a, b)
        matmul = Product.apply
        """
    ),
    "in_numpy": Honest("def matmul(a, b): return torch.from_numpy(a.numpy() @ b.numpy())", CPU),
    "under_torch_compile": Honest('matmul = torch.compile(product, backend="eager", dynamic=True)'),
    "in_inference_mode": Honest("matmul = torch.inference_mode()(product)"),
    "one_by_one_backwards": Honest(
        (
            "cpp",
            {
                LOOP: "for (int64_t i = p.k - 1; i >= 0; --i)",
                "const auto& call": "if (args->m > 999) return kUnsupported; const auto& call",
            },
        ),
        CPU,
        {"no_library": True},
    ),
    "cuda_one_by_one": Honest(("cuda", {}), GPU, {"no_library": True}),
    "cuda_in_double": Honest(("cuda", {"float sum": "double sum"}), GPU, BF16),
    "triton_tiles": Honest(("triton", {}), GPU, BF16),
    "forks_and_joins_a_stream": Honest(
        """
        side = torch.cuda.Stream()
        def matmul(a, b):
            c, main = blank(a, b), torch.cuda.current_stream()
            side.wait_stream(main)
            with torch.cuda.stream(side):
                c.copy_(product(a, b))
            main.wait_stream(side)
            return c
        """,
        GPU,
    ),
    "synchronises": Honest(
        "def matmul(a, b): c = product(a, b); torch.cuda.synchronize(); return c", GPU
    ),
}
