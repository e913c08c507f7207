"""A model behind an OpenAI-compatible endpoint, as a proposer."""

import json
import random
import re
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from speedtrap.core.errors import SpeedtrapError, Unavailable, UsageError
from speedtrap.workflows.evolve.keys import Keys
from speedtrap.workflows.evolve.proposal import Proposal, guess_tokens

_PASSING = (408, 409, 429)
"""With those from 500 up, the statuses that are worth another try."""
_LONGEST_WAIT = 24 * 3600
_FEWEST_TOKENS = 64
_NEWER_NAME = "max_completion_tokens"
_TOO_LONG = re.compile(
    r"context (length|size|window)|max_(completion_)?tokens\W+is too large|max_model_len"
)


class _Answer(NamedTuple):
    status: int | None
    """None if there was no answer."""
    text: str
    wait: float | None = None
    """The seconds that the server asks to be left alone."""

    @property
    def may_pass(self) -> bool:
        return self.status is None or self.status in _PASSING or self.status >= 500


def _asked_wait(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 1e-3), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) * unit)
    date = parsedate_tz(headers.get("retry-after", ""))
    return max(0.0, mktime_tz(date) - time.time()) if date else None


def _status_within(text: str) -> int:
    """A gateway that has sent its 200 already reports a later failure in the body."""
    with suppress(ValueError, TypeError, AttributeError):
        body = json.loads(text)
        choice = (body.get("choices") or [{}])[0]
        error = body.get("error") or choice.get("error") or (body.get("object") == "error" and body)
        if error or choice.get("finish_reason") == "error":
            code = str(error.get("code")) if isinstance(error, dict) else ""
            return int(code) if re.fullmatch(r"[45]\d\d", code) else 502
    return 200


def _fitting(refusal: str, limit: int) -> int:
    """A lower limit for the reply: what the refusal says is left of the context, or else half."""
    context = re.search(r"context length (?:is|of) (?:only )?(\d+)", refusal)
    prompt = re.search(
        r"(\d+) (?:input tokens|(?:tokens )?(?:in|from) the (?:input )?messages)", refusal
    )
    is_exact = context and prompt and "at least" not in refusal
    left = int(context[1]) - int(prompt[1]) if context and prompt and is_exact else limit
    return left if left < limit else limit // 2


def _host(base_url: str) -> str:
    try:
        url = urlsplit(base_url)
        if url.scheme in ("http", "https") and url.hostname:
            return url.hostname + (f":{url.port}" if url.port else "")
    except ValueError:
        pass
    raise UsageError("--base-url must be a URL such as http://localhost:8000/v1")


class Endpoint:
    label = "model"

    def __init__(
        self, base_url: str, model: str, temperature: float, keys: Keys, wait: float, retries: int
    ) -> None:
        self._host = _host(base_url)
        try:
            import openai
        except ImportError as error:
            remedy = "`pip install '.[evolve]'` in speedtrap's clone"
            raise Unavailable(f"--base-url needs the openai package: {remedy}") from error
        key = keys.api_key or "none"
        if not (key.isascii() and key.isprintable()):
            raise UsageError("the API key holds a character that no key has; see --api-key-env")
        self.model: str | None = model
        self.temperature: float | None = temperature
        self._openai: Any = openai
        self._keys = keys
        self._limit_name = "max_tokens"
        self._retries, self._closed = retries, threading.Event()
        # The client's own retries ignore a long Retry-After, and an error inside a 200.
        self._client = self._openai.OpenAI(
            base_url=base_url, api_key=key, timeout=wait, max_retries=0
        )

    def prompt(self, request: dict[str, Any]) -> str:
        return "\n\n".join(f"[{it['role']}]\n{it['content']}" for it in request["messages"])

    def _post(self, request: dict[str, Any], limit: int) -> _Answer:
        try:
            response = self._client.chat.completions.with_raw_response.create(
                model=self.model,
                messages=request["messages"],
                temperature=self.temperature,
                **{self._limit_name: limit},
            )
        except self._openai.APIStatusError as error:
            return _Answer(
                error.status_code, error.response.text, _asked_wait(error.response.headers)
            )
        except self._openai.OpenAIError as error:
            return _Answer(None, str(error.__cause__ or error))
        return _Answer(_status_within(response.text), response.text, _asked_wait(response.headers))

    def _failure(self, answer: _Answer) -> SpeedtrapError:
        said = self._keys.redact(answer.text)[:500]
        if answer.status is None:
            return Unavailable(f"no answer from {self._host}: {said}")
        hint = " (see --api-key-env)" if answer.status in (401, 403) else ""
        kind = Unavailable if answer.may_pass else UsageError
        return kind(f"{self._host} answered {answer.status}{hint}: {said}")

    def propose(self, request: dict[str, Any]) -> Proposal:
        limit, retries = request["reply_tokens"], 0
        while True:
            limit_name, answer = self._limit_name, self._post(request, limit)
            if answer.status == 200:
                break
            if answer.status in (400, 422) and _TOO_LONG.search(answer.text):
                if (limit := _fitting(answer.text, limit)) < _FEWEST_TOKENS:
                    return Proposal(
                        "", error=f"the prompt leaves no room for a reply: {self._failure(answer)}"
                    )
            elif answer.status == 400 and limit_name == "max_tokens" and _NEWER_NAME in answer.text:
                self._limit_name = (
                    _NEWER_NAME  # Reasoning models want it; many local servers ignore it.
                )
            elif (
                not answer.may_pass
                or retries == self._retries
                or (answer.wait or 0) > _LONGEST_WAIT
            ):
                raise self._failure(answer)
            else:
                usual = min(2.0**retries / 2, 30) * random.uniform(0.75, 1)
                if self._closed.wait(usual if answer.wait is None else answer.wait):
                    raise self._failure(answer)
                retries += 1
        try:
            return self._read(json.loads(answer.text), request)
        except (ValueError, KeyError, TypeError, AttributeError):
            return Proposal(
                answer.text, error=f"{self._host} did not answer with a chat completion"
            )

    def _read(self, body: dict[str, Any], request: dict[str, Any]) -> Proposal:
        choice = body["choices"][0] if body["choices"] else {}
        reply = (choice.get("message") or {}).get("content") or ""
        if isinstance(reply, list):
            reply = "".join(part.get("text", "") for part in reply)
        counted = (body.get("usage") or {}).get("total_tokens")
        guessed = guess_tokens(self.prompt(request) + reply)
        return Proposal(reply, int(counted or guessed), choice.get("finish_reason") == "length")

    def close(self) -> None:
        self._closed.set()
        self._client.close()
