"""Makes the proposer that the options name."""

from speedtrap.core.errors import UsageError
from speedtrap.workflows.evolve.endpoint import Endpoint
from speedtrap.workflows.evolve.keys import Keys
from speedtrap.workflows.evolve.limits import Limits
from speedtrap.workflows.evolve.program import Program
from speedtrap.workflows.evolve.proposal import Proposer

_USUAL_TEMPERATURE = 1.0
"""The only one that every model takes."""


def choose_proposer(
    base_url: str | None,
    program: str | None,
    model: str | None,
    temperature: float | None,
    keys: Keys,
    limits: Limits,
) -> Proposer:
    if (base_url is None) == (program is None):
        raise UsageError(
            "give either --base-url with --model, or --proposer; there is no default endpoint"
        )
    if temperature is not None and not 0 <= temperature <= 2:
        raise UsageError(f"--temperature must be between 0 and 2, not {temperature}")
    if program is not None:
        if limits.tokens:
            raise UsageError("--tokens needs --base-url: a program's tokens cannot be counted")
        return Program(program, model, temperature, keys, limits.reply_timeout)
    if not model:
        raise UsageError("--base-url needs --model, the name by which the server knows the model")
    temperature = _USUAL_TEMPERATURE if temperature is None else temperature
    return Endpoint(str(base_url), model, temperature, keys, limits.reply_timeout, limits.retries)
