import json
import socket
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from speedtrap.core.errors import Unavailable, UsageError
from speedtrap.workflows.evolve.choice import choose_proposer
from speedtrap.workflows.evolve.keys import Keys
from speedtrap.workflows.evolve.limits import Limits
from speedtrap.workflows.evolve.proposal import Proposal, read_kernel

KERNEL = "def matmul(a, b):\n    return a @ b\n"
REQUEST = {"attempt": 0, "messages": [{"role": "user", "content": "hello"}], "reply_tokens": 50}


def ask(url=None, program=None, **limits):
    proposer = choose_proposer(url, program, "m", 0.5, Keys("TEST_KEY"), Limits(**limits))
    return proposer.propose(REQUEST)


@pytest.mark.parametrize(
    "reply",
    [
        KERNEL,
        f"Here:\n```python\n{KERNEL}```\nRun it:\n```bash\nspeedtrap check matmul.py\n```",
        f"```python\ndef matmul(a, b): ...\n```\nNo, better:\n````\n{KERNEL}````",
        f"<think>\n```\ndef matmul(): pass\n</think>\n```py\n{KERNEL}```",
        f"```python\n{KERNEL}```\nAnd a test:\n```python\nimport to",
        f"```python\n{KERNEL}```\nUse it so:\n```python\nprint(matmul(torch.eye(3), b).shape)\n```",
        "1. Save this:\n" + textwrap.indent(f"```python\n{KERNEL}```", "   "),
        "- Save this:\n" + textwrap.indent(f"```python\n{KERNEL}```", "    "),
        f"Perhaps\n```\ndef matmul(): pass\n</think>\n```py\n{KERNEL}```",
    ],
)
def test_the_kernel_is_found_in_a_reply(reply):
    assert read_kernel(Proposal(reply), "matmul") == (KERNEL, None)


@pytest.mark.parametrize("frame", ["{}", "```python\n{}```"])
def test_a_fence_in_a_docstring_is_part_of_the_kernel(frame):
    kernel = 'def matmul(a, b):\n    """Use:\n    ```\n    matmul(a, b)\n    ```\n    """\n'
    assert read_kernel(Proposal(frame.format(kernel)), "matmul") == (kernel, None)


@pytest.mark.parametrize(
    ("entry", "kernel"),
    [
        ("SPEEDTRAP_KERNEL", "SPEEDTRAP_KERNEL(const Args* args) {}\n"),
        ("forward", 'PYBIND11_MODULE(x, m) { m.def("forward", &f); }\n'),
        ("ModelNew", "class ModelNew(nn.Module): ...\n"),
        ("add", "add = torch.compile(f)\n"),
    ],
)
def test_each_form_of_definition_is_told_from_a_mention(entry, kernel):
    reply = f"```\n{kernel}```\n```\n// A block that is longer, and that only mentions {entry}\n```"
    assert read_kernel(Proposal(reply), entry) == (kernel, None)


@pytest.mark.parametrize(
    ("proposal", "kind"),
    [
        (Proposal(" \n"), "empty-reply"),
        (Proposal("```python\n```"), "empty-reply"),
        (Proposal(f"```python\n{KERNEL}"), "cut-off-reply"),
        (Proposal("<think>Let me see", cut_off=True), "cut-off-reply"),
        (Proposal(KERNEL, cut_off=True), "cut-off-reply"),
        (Proposal(f"To beat\n```\ntorch.matmul(a, b)\n```\n```\n{KERNEL}"), "cut-off-reply"),
        (Proposal(KERNEL, error="it crashed"), "proposer-error"),
    ],
)
def test_a_reply_with_no_whole_kernel_says_why(proposal, kind):
    source, flaw = read_kernel(proposal, "matmul")
    assert source is None and flaw[0] == kind


@given(st.text(alphabet="`~\n matul<>/hink"), st.booleans())
def test_any_reply_gives_either_a_source_or_a_flaw(reply, cut_off):
    source, flaw = read_kernel(Proposal(reply, cut_off=cut_off), "matmul")
    assert bool(source) != bool(flaw)


def test_rate_limits_and_server_errors_are_retried(endpoint, monkeypatch):
    monkeypatch.setenv("TEST_KEY", "the-key-itself")
    for status in (429, 500, 503):
        endpoint.will_send(status)
    endpoint.will_reply("hi", tokens=17)
    assert ask(endpoint.url) == Proposal("hi", 17)
    assert endpoint.keys == ["Bearer the-key-itself"] * 4
    sent = {"model": "m", "temperature": 0.5, "max_tokens": 50, "messages": REQUEST["messages"]}
    assert endpoint.requests[-1] == sent


def test_a_lasting_rate_limit_is_reported(endpoint):
    for _ in range(3):
        endpoint.will_send(429, '{"error": "slow down"}')
    with pytest.raises(Unavailable, match=r"429.*slow down"):
        ask(endpoint.url, retries=2)


def test_a_refused_key_is_neither_retried_nor_shown(endpoint, monkeypatch):
    monkeypatch.setenv("TEST_KEY", "the-key-itself")
    endpoint.will_send(401, '{"error": "the-key-itself is wrong"}')
    with pytest.raises(UsageError, match=r"401.*--api-key-env.*\[redacted\] is wrong"):
        ask(endpoint.url)
    assert len(endpoint.requests) == 1


def test_a_key_loses_its_line_break_and_one_that_cannot_be_sent_is_refused(endpoint, monkeypatch):
    monkeypatch.setenv("TEST_KEY", "the-key-itself\r\n")
    endpoint.will_reply("hi")
    ask(endpoint.url, retries=0)
    assert endpoint.keys == ["Bearer the-key-itself"]
    assert Keys("TEST_KEY").redact("the-key-itself") == "[redacted]"
    monkeypatch.setenv("TEST_KEY", "“the-key-itself”")
    with pytest.raises(UsageError, match="holds a character"):
        ask(endpoint.url)


def test_a_model_that_wants_the_newer_limit_gets_it(endpoint):
    endpoint.will_send(400, '{"error": {"message": "use max_completion_tokens instead"}}')
    endpoint.will_reply("hi")
    assert ask(endpoint.url).reply == "hi"
    assert endpoint.requests[1]["max_completion_tokens"] == 50


def test_odd_answers_become_proposals(endpoint):
    endpoint.will_reply(None, finish="length", tokens=None)
    endpoint.will_send(200, '{"choices": []}')
    endpoint.will_send(200, "<html>")
    cut_off, empty, garbled = (ask(endpoint.url) for _ in range(3))
    assert cut_off.cut_off and cut_off.tokens > 0
    assert empty.reply == "" and not empty.error
    assert "chat completion" in garbled.error


def test_a_server_that_is_down_is_named(endpoint):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(Unavailable, match=f"no answer from {host}"):
            ask(f"http://{host}/v1", retries=0)


def test_a_program_gets_the_request_and_the_key(proposer, monkeypatch):
    monkeypatch.setenv("TEST_KEY", "the-key-itself")
    file = proposer("print(json.dumps([request['model'], os.environ['TEST_KEY'], sys.argv[1]]))")
    assert json.loads(ask(program=f"{file} 'a b'").reply) == ["m", "the-key-itself", "a b"]


def test_a_program_that_fails_or_hangs_costs_one_attempt(proposer):
    assert "status 1\nno ideas" in ask(program=str(proposer("sys.exit('no ideas')"))).error
    hanging = proposer("import time; time.sleep(60)")
    assert "no reply within 0.2 s" in ask(program=str(hanging), reply_timeout=0.2).error


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "no default endpoint"),
        ({"url": "localhost:8000"}, "--base-url must be a URL"),
        ({"program": "no-such-program"}, "no program that can be run"),
        ({"program": "cat", "tokens": 5}, "--tokens needs --base-url"),
        ({"program": "cat", "attempts": 0}, "--attempts must be above 0"),
    ],
)
def test_bad_options_name_their_cause(options, cause):
    with pytest.raises(UsageError, match=cause):
        ask(**options)


@pytest.mark.parametrize(
    "body",
    [
        '{"error": {"code": 502, "message": "the provider is down"}}',
        '{"error": "overloaded"}',
        '{"choices": [{"finish_reason": "error", "message": {"content": "def mat"}}]}',
    ],
)
def test_an_error_inside_a_200_is_tried_again(endpoint, body):
    endpoint.will_send(200, body)
    endpoint.will_reply(KERNEL)
    assert ask(endpoint.url).reply == KERNEL


def test_a_refusal_inside_a_200_stops_the_run(endpoint):
    endpoint.will_send(200, '{"error": {"code": 402, "message": "no credit is left"}}')
    with pytest.raises(UsageError, match=r"402.*no credit"):
        ask(endpoint.url)


@pytest.mark.parametrize(
    ("refusal", "limit"),
    [
        (
            "maximum context length is 3000 tokens (900 in the messages, 4096 in the completion)",
            2100,
        ),
        ("maximum context length is 3000 tokens and your request has 800 input tokens", 2200),
        ("the request exceeds the context size", 2048),
    ],
)
def test_the_reply_is_shortened_to_fit_the_context(endpoint, refusal, limit, monkeypatch):
    monkeypatch.setitem(REQUEST, "reply_tokens", 4096)
    endpoint.will_send(400, f'{{"message": "{refusal}"}}')
    endpoint.will_reply(KERNEL)
    assert ask(endpoint.url, retries=0).reply == KERNEL
    assert [it["max_tokens"] for it in endpoint.requests] == [4096, limit]


def test_a_long_retry_after_is_heeded(endpoint):
    endpoint.will_send(429, wait=("retry-after", "300"))
    endpoint.will_reply(KERNEL)
    proposer, waits = choose_proposer(endpoint.url, None, "m", 0.5, Keys("TEST_KEY"), Limits()), []
    proposer._closed.wait = waits.append
    assert (proposer.propose(REQUEST).reply, waits) == (KERNEL, [300])
