"""A model behind an OpenAI-compatible endpoint, as a proposer."""

import json
from typing import Any
from urllib.parse import urlsplit

from speedtrap.core.errors import Unavailable, UsageError
from speedtrap.workflows.evolve.keys import Keys
from speedtrap.workflows.evolve.proposal import Proposal, guess_tokens

_PASSING = (408, 409, 429)
"""With those from 500 up, the statuses that the client retries, heeding Retry-After."""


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
        self._client = self._openai.OpenAI(
            base_url=base_url, api_key=key, timeout=wait, max_retries=retries
        )

    def prompt(self, request: dict[str, Any]) -> str:
        return "\n\n".join(f"[{it['role']}]\n{it['content']}" for it in request["messages"])

    def _ask(self, request: dict[str, Any]) -> str:
        limit_name = self._limit_name
        try:
            response = self._client.chat.completions.with_raw_response.create(
                model=self.model,
                messages=request["messages"],
                temperature=self.temperature,
                **{limit_name: request["reply_tokens"]},
            )
        except self._openai.BadRequestError as error:
            # Reasoning models want the newer name, which many local servers ignore.
            if limit_name != "max_tokens" or "max_completion_tokens" not in str(error):
                raise
            self._limit_name = "max_completion_tokens"
            return self._ask(request)
        return str(response.text)

    def propose(self, request: dict[str, Any]) -> Proposal:
        try:
            body = self._ask(request)
        except self._openai.APIStatusError as error:
            status = error.status_code
            hint = " (see --api-key-env)" if status in (401, 403) else ""
            said = self._keys.redact(error.response.text)[:500]
            kind = Unavailable if status in _PASSING or status >= 500 else UsageError
            raise kind(f"{self._host} answered {status}{hint}: {said}") from None
        except self._openai.OpenAIError as error:
            cause = self._keys.redact(str(error.__cause__ or error))
            raise Unavailable(f"no answer from {self._host}: {cause}") from None
        try:
            return self._read(json.loads(body), request)
        except (ValueError, KeyError, TypeError, AttributeError):
            return Proposal(body, error=f"{self._host} did not answer with a chat completion")

    def _read(self, body: dict[str, Any], request: dict[str, Any]) -> Proposal:
        choice = body["choices"][0] if body["choices"] else {}
        reply = (choice.get("message") or {}).get("content") or ""
        if isinstance(reply, list):
            reply = "".join(part.get("text", "") for part in reply)
        counted = (body.get("usage") or {}).get("total_tokens")
        guessed = guess_tokens(self.prompt(request) + reply)
        return Proposal(reply, int(counted or guessed), choice.get("finish_reason") == "length")

    def close(self) -> None:
        self._client.close()
