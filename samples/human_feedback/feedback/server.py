"""The labelling page's server. It listens on loopback, and answers only its own page."""

import json
import re
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from feedback.store import CHOICES, Clips, Label, Labels
from ptan2.errors import InputError

__all__ = ["LabelServer"]

_HERE = Path(__file__).parent
_PAGES = {
    "/": ("page.html", "text/html; charset=utf-8"),
    "/page.js": ("page.js", "text/javascript"),
    "/page.css": ("page.css", "text/css"),
}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_LONGEST_BODY = 1000


class LabelServer(ThreadingHTTPServer):
    """Port 0 takes any that is free."""

    def __init__(self, folder: Path, port: int) -> None:
        self.pairs, self.labels = Clips.load(folder).pairs, Labels(folder)
        self.videos = folder.resolve() / "clips"
        if not (self.videos / "0.gif").exists():
            raise InputError(f"The clips in {folder} have no videos. Record new ones to label.")
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except (OSError, OverflowError) as error:
            raise InputError(f"Cannot listen on port {port}: {error}. Try --port 0.") from error
        self.hosts = [f"{name}:{self.server_port}" for name in ("127.0.0.1", "localhost")]

    def progress(self) -> dict[str, Any]:
        labels = self.labels.all()
        waiting = set(range(self.pairs)) - {one.pair for one in labels}
        return {
            "pair": min(waiting, default=None),
            "done": len(labels),
            "total": self.pairs,
            "can_undo": any(one.labeller == "person" for one in labels),
        }


class _Handler(BaseHTTPRequestHandler):
    server: LabelServer
    timeout = 30

    def do_GET(self) -> None:
        clip = re.fullmatch(r"/clips/([0-9]{1,9}\.gif)", self.path)
        # Another site's name can be pointed at this address, but it would be in the Host.
        if self.headers["Host"] not in self.server.hosts:
            self._refuse(HTTPStatus.FORBIDDEN, "Use the address that the script printed.")
        elif self.path in _PAGES:
            name, kind = _PAGES[self.path]
            self._send((_HERE / name).read_bytes(), kind)
        elif self.path == "/progress":
            self._send_progress()
        elif clip and (path := self.server.videos / clip[1]).is_file() and path.resolve() == path:
            self._send(path.read_bytes(), "image/gif")
        else:
            self._refuse(HTTPStatus.NOT_FOUND, "There is no such page.")

    def do_POST(self) -> None:
        host = self.headers["Host"]
        try:
            if host not in self.server.hosts or self.headers["Origin"] != f"http://{host}":
                self._refuse(HTTPStatus.FORBIDDEN, "Only the labelling page may post.")
            elif self.path == "/undo":
                self.server.labels.undo()
                self._send_progress()
            elif self.path != "/label":
                self._refuse(HTTPStatus.NOT_FOUND, "There is no such page.")
            elif (label := self._read_label()) is None:
                self._refuse(HTTPStatus.BAD_REQUEST, "Expected a pair's number and a choice.")
            elif self.server.labels.add(label):
                self._send_progress()
            else:
                self._refuse(HTTPStatus.CONFLICT, "That pair was labelled in another tab.")
        except InputError as error:
            self._refuse(HTTPStatus.INTERNAL_SERVER_ERROR, str(error))

    def _read_label(self) -> Label | None:
        try:
            size = int(self.headers["Content-Length"])
            body = json.loads(self.rfile.read(size if 0 <= size <= _LONGEST_BODY else 0))
            pair, choice = body["pair"], body["choice"]
            valid = type(pair) is int and 0 <= pair < self.server.pairs and choice in CHOICES
        except (ValueError, TypeError, KeyError):
            return None
        return Label(pair, choice, "person") if valid else None

    def _send_progress(self) -> None:
        self._send(json.dumps(self.server.progress()).encode(), "application/json")

    def _refuse(self, status: HTTPStatus, reason: str) -> None:
        self._send(reason.encode(), "text/plain; charset=utf-8", status)

    def _send(self, body: bytes, kind: str, status: HTTPStatus = HTTPStatus.OK) -> None:
        self.send_response(status)
        for name, value in (_HEADERS | {"Content-Type": kind, "Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """A line for each clip would bury the address."""
