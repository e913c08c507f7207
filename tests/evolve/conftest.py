import json
import textwrap
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


@pytest.fixture
def proposer(tmp_path):
    """Writes a proposer whose code sees `request` and `attempt`, and returns its path."""

    def write(code):
        path = tmp_path / "proposer.py"
        head = (
            "import json, os, sys\nrequest = json.load(sys.stdin)\nattempt = request['attempt']\n"
        )
        path.write_text(head + textwrap.dedent(code))
        return path

    return write


class MockEndpoint(ThreadingHTTPServer):
    """Gives the answers that it is told to, in order, and keeps the requests."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.answers, self.requests, self.keys = [], [], []

    def will_reply(self, content, finish="stop", tokens=100):
        message = {"role": "assistant", "content": content}
        body = {"choices": [{"message": message, "finish_reason": finish}]}
        self.will_send(
            200, json.dumps(body | ({"usage": {"total_tokens": tokens}} if tokens else {}))
        )

    def will_send(self, status, body="{}", wait=("retry-after-ms", "10")):
        self.answers.append((status, body.encode(), wait))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        assert self.path == "/v1/chat/completions"
        self.server.requests.append(
            json.loads(self.rfile.read(int(self.headers["content-length"])))
        )
        self.server.keys.append(self.headers["authorization"])
        status, body, wait = self.server.answers.pop(0)
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.send_header(*wait)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def endpoint():
    pytest.importorskip("openai")
    with MockEndpoint() as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()
