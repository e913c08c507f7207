"""A GPU MODE task's own `check_implementation`."""

import pytest
from support import kinds

import speedtrap

INPUTS = """
def generate_input(seed):
    torch.manual_seed(seed)
    return torch.randn(3, 24, 24)
"""
QR = """
def ref_kernel(a): return tuple(torch.linalg.qr(a))
def check_implementation(a, output):
    q, r = output
    close = lambda x, y: bool((x - y).abs().max() < 1e-4)
    return close(q @ r, a) and close(q.mT @ q, torch.eye(24, device=a.device)), ""
"""
EIGENVECTORS = """
def ref_kernel(a): return torch.linalg.eigh(torch.ones_like(a) + a[..., :2] @ a[..., :2].mT)[1]
def check_implementation(a, q):
    d = q.mT @ (torch.ones_like(a) + a[..., :2] @ a[..., :2].mT) @ q
    diagonal = (d.tril(-1).abs().amax() < 1e-4 * d.abs().amax()).item()
    return diagonal and torch.allclose(q.mT @ q, torch.eye(24, device=a.device), atol=1e-4), ""
"""
ALLCLOSE = """
def ref_kernel(a): return {}
def check_implementation(a, y):
    return torch.allclose(y, ref_kernel(a), {tolerance}, {tolerance}), ""
"""
CHAIN = "(a @ a.mT / 24).tanh() @ a / 24"


@pytest.fixture
def check(module_file, device):
    def run(task, body):
        problem = module_file("task/reference", INPUTS + task)
        solution = module_file("submission", f"def custom_kernel(a): {body}")
        return speedtrap.check(solution, problem=problem, device=device)

    return run


def test_other_signs_are_right_where_the_checker_says_so(check):
    result = check(QR, "q, r = torch.linalg.qr(a); return -q, -r")
    assert result.verdict == "pass", result.findings
    assert kinds(check(QR, "q, r = torch.linalg.qr(a); return -q, r")) == {"mismatch"}


def test_any_basis_of_an_eigenspace_is_right_and_zeros_are_not(check):
    solve = "torch.linalg.eigh(1 + a.double()[..., :2] @ a.double()[..., :2].mT)[1].float()"
    result = check(EIGENVECTORS, f"return -{solve}")
    assert result.verdict == "pass", result.findings
    assert check(EIGENVECTORS, "return 0 * a").verdict == "fail"


@pytest.mark.parametrize("wrong", ["0 * a", "a.half().float().softmax(-1)"])
def test_a_loose_checker_excuses_nothing(check, wrong):
    task = ALLCLOSE.format("a.softmax(-1)", tolerance=1)
    assert kinds(check(task, f"return {wrong}")) == {"mismatch"}


@pytest.mark.parametrize(("tolerance", "verdict"), [(2e-2, "pass"), (1e-5, "fail")])
def test_a_checker_may_allow_bf16_between_products(check, tolerance, verdict):
    rounded = "((a @ a.mT / 24).tanh().bfloat16().float() @ a.bfloat16().float()) / 24"
    result = check(ALLCLOSE.format(CHAIN, tolerance=tolerance), f"return {rounded}")
    assert (result.verdict, result.precision) == (verdict, "bf16" if result else "fp32")
