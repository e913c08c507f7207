"""Shows a built site to this machine only."""

from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from speedtrap.board.folder import is_part_of_site
from speedtrap.core.errors import UsageError

LOOPBACK = "127.0.0.1"


class _Handler(SimpleHTTPRequestHandler):
    def send_head(self) -> Any:
        # A page from elsewhere can point its own host name at loopback, and then read the site.
        if self.headers.get("Host", "").rsplit(":", 1)[0] not in (LOOPBACK, "localhost"):
            return self.send_error(HTTPStatus.FORBIDDEN, f"Use {LOOPBACK} or localhost")
        path = urlsplit(self.path).path
        if path != "/" and not is_part_of_site(path[1:]):
            return self.send_error(HTTPStatus.NOT_FOUND)
        return super().send_head()

    def guess_type(self, path: Any) -> str:
        if Path(path).parent.name == "files":
            return "application/octet-stream"
        return super().guess_type(path)

    def end_headers(self) -> None:
        self.send_header("Cache-Control", "no-cache")
        self.send_header("X-Content-Type-Options", "nosniff")
        super().end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass


def open_server(site: Path, port: int) -> ThreadingHTTPServer:
    """Listening, but not yet serving. Port 0 takes any that is free."""
    try:
        return ThreadingHTTPServer((LOOPBACK, port), partial(_Handler, directory=str(site)))
    except OSError as error:
        raise UsageError(
            f"cannot listen on port {port}: {error.strerror}; choose another with --port"
        ) from error
