"""What every executor offers, and the one that needs no other process."""

from abc import ABC, abstractmethod
from concurrent.futures import Future

from speedtrap.core.errors import SpeedtrapError
from speedtrap.workflows.executors.job import Job, JobContext, Reply
from speedtrap.workflows.progress import Progress, silent


class Executor(ABC):
    """Use it in `with`."""

    device: str | None = None
    """What its cards are. None leaves the choice to each job."""
    width = 1
    """How many jobs it can run at once."""
    remote = False
    """Whether a job must bring its files along."""

    def __enter__(self) -> "Executor":
        return self

    @abstractmethod
    def __exit__(self, *_: object) -> None: ...

    @abstractmethod
    def submit(self, job: Job, progress: Progress = silent) -> "Future[Reply]":
        """The future raises the job's own error, or `Lost` if the job killed its process."""


class InProcess(Executor):
    """Runs each job at once, in the calling thread."""

    def __init__(self) -> None:
        self._context = JobContext()

    def __exit__(self, *_: object) -> None:
        self._context.close()

    def submit(self, job: Job, progress: Progress = silent) -> "Future[Reply]":
        future: Future[Reply] = Future()
        try:
            future.set_result(self._context.run(job, progress))
        except SpeedtrapError as error:
            future.set_exception(error)
        return future
