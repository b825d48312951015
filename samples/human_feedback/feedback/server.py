"""The labelling page's server. It listens on loopback, and answers only its own page.

A write names its folder, its pair and its choice, so one from a stale tab is refused, and one that
comes twice does no more than the first. The chapter's README lists the routes.
"""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from feedback.commands import command
from feedback.store import CHOICES, Clips, Label, Labels, learnable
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
_GIF_ENDING = b"\0;"


class _RefusalError(Exception):
    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class LabelServer(ThreadingHTTPServer):
    """Port 0 takes any that is free."""

    def __init__(self, folder: Path, port: int) -> None:
        self.folder = folder.resolve()
        self.pairs, self.labels = Clips.load(folder).pairs, Labels(self.folder)
        self.folder_id = _identify(self.folder)
        self.videos = self.folder / "clips"
        if not any(self.videos.glob("*.gif")):
            raise InputError(f"The clips in {folder} have no videos. Record new ones to label.")
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except (OSError, OverflowError) as error:
            raise InputError(f"Cannot listen on port {port}: {error}. Try --port 0.") from error
        self.hosts = [f"{name}:{self.server_port}" for name in ("127.0.0.1", "localhost")]

    def progress(self) -> dict[str, Any]:
        self.check_folder()
        labels = self.labels.all()
        waiting = set(range(self.pairs)) - {one.pair for one in labels}
        by_person = [one for one in labels if one.labeller == "person"]
        verdict, task = "Every pair is labelled.", "fit a reward to these labels"
        following = command("03_fit_reward.py", self.folder)
        if not (waiting or learnable(labels)):
            verdict, task = (
                "No label can be learned from, as so many are skips.",
                "record new clips",
            )
            following = command("01_record_clips.py", f"{self.folder}-2")
        return {
            "folder": str(self.folder),
            "folder_id": self.folder_id,
            "pair": min(waiting, default=None),
            "done": len(labels),
            "scripted": len(labels) - len(by_person),
            "total": self.pairs,
            "can_undo": bool(by_person),
            "latest": by_person[-1]._asdict() if by_person else None,
            "next": f"{verdict} Stop the script with Ctrl-C, and {task}:",
            "command": following,
        }

    def check_folder(self) -> None:
        if _identify(self.folder) != self.folder_id:
            raise InputError(
                f"The clips in {self.folder} have been moved or replaced. Start the script again."
            )


def _identify(folder: Path) -> str | None:
    """It outlasts a restart, but differs for another folder, and for new clips in this one."""
    try:
        clips = (folder / "clips.ptan2").stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    facts = os.fsencode(f"{folder} {clips.st_size} {clips.st_mtime_ns}")
    return hashlib.sha256(facts).hexdigest()[:16]


class _Handler(BaseHTTPRequestHandler):
    server: LabelServer
    timeout = 30

    def do_GET(self) -> None:
        self._outcome = ""
        self._answer(self._get)

    def do_POST(self) -> None:
        self._outcome = "Not undone. " if self.path == "/undo" else "Not saved. "
        self._answer(self._post)

    def _answer(self, route: Callable[[], tuple[bytes, str]]) -> None:
        """Every failure is answered in words, or the page would take the script for dead."""
        status = HTTPStatus.OK
        try:
            # Another site's name can be pointed at this address, but it would be in the Host.
            if self.headers["Host"] not in self.server.hosts:
                raise _RefusalError(
                    HTTPStatus.FORBIDDEN, "Use the address that the script printed."
                )
            body, kind = route()
        except (_RefusalError, InputError, OSError) as error:
            status = getattr(error, "status", HTTPStatus.INTERNAL_SERVER_ERROR)
            body = f"{self._outcome}{error}".encode(errors="replace")
            kind = "text/plain; charset=utf-8"
        headers = _HEADERS | {"Content-Type": kind, "Content-Length": str(len(body))}
        with contextlib.suppress(ConnectionError):  # The tab was closed.
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def _get(self) -> tuple[bytes, str]:
        if self.path in _PAGES:
            name, kind = _PAGES[self.path]
            return (_HERE / name).read_bytes(), kind
        if self.path == "/progress":
            return self._progress()
        if not (clip := re.fullmatch(r"/clips/([0-9]{1,9}\.gif)", self.path)):
            raise _RefusalError(HTTPStatus.NOT_FOUND, "There is no such page.")
        path = self.server.videos / clip[1]
        if path.resolve() != path:
            raise _RefusalError(HTTPStatus.NOT_FOUND, f"{path} is behind a link. Put a copy there.")
        if not path.is_file():
            raise _RefusalError(HTTPStatus.NOT_FOUND, f"{path} is missing.")
        content = path.read_bytes()
        if not content.endswith(_GIF_ENDING):  # A browser would play the part that is there.
            raise _RefusalError(
                HTTPStatus.INTERNAL_SERVER_ERROR, f"{path} is damaged or cut short."
            )
        return content, "image/gif"

    def _post(self) -> tuple[bytes, str]:
        if self.headers["Origin"] != f"http://{self.headers['Host']}":
            raise _RefusalError(HTTPStatus.FORBIDDEN, "Only the labelling page may post.")
        if self.path not in ("/label", "/undo"):
            raise _RefusalError(HTTPStatus.NOT_FOUND, "There is no such page.")
        body = self._read_body()
        self._check_folder(body.get("folder_id"))
        if self.path == "/label":
            self._label(self._label_in(body))
        else:
            self._undo(self._label_in(body) if body else None)
        self._outcome = "That is done, but the page cannot go on. "
        return self._progress()

    def _check_folder(self, named: object) -> None:
        """A program may leave the folder out. A browser may not, as its tab can be of any age."""
        self.server.check_folder()
        if named != self.server.folder_id and (named or "Sec-Fetch-Site" in self.headers):
            raise _RefusalError(
                HTTPStatus.PRECONDITION_FAILED,
                f"The script now serves other clips, from {self.server.folder}. Reload the page "
                "to label those, or start the script on this page's folder again.",
            )

    def _label(self, label: Label) -> None:
        if not self.server.labels.add(label) and label not in self.server.labels.all():
            reason = f"Pair {label.pair + 1} was labelled in another tab, or by --scripted."
            raise _RefusalError(HTTPStatus.CONFLICT, reason)

    def _undo(self, label: Label | None) -> None:
        if not self.server.labels.undo(label) and label:
            reason = f"The labels have changed in another tab since pair {label.pair + 1}."
            raise _RefusalError(HTTPStatus.CONFLICT, reason)

    def _read_body(self) -> dict[str, Any]:
        with contextlib.suppress(ValueError, RecursionError):
            size = int(self.headers.get("Content-Length", 0))
            if 0 <= size <= _LONGEST_BODY:
                body = json.loads(self.rfile.read(size) or b"{}")
                if isinstance(body, dict):
                    return body
        raise _RefusalError(HTTPStatus.BAD_REQUEST, "Expected a short JSON object.")

    def _label_in(self, body: dict[str, Any]) -> Label:
        pair, choice = body.get("pair"), body.get("choice")
        known = isinstance(choice, str) and choice in CHOICES
        if type(pair) is not int or not 0 <= pair < self.server.pairs or not known:
            raise _RefusalError(HTTPStatus.BAD_REQUEST, "Expected a pair's number and a choice.")
        return Label(pair, str(choice), "person")

    def _progress(self) -> tuple[bytes, str]:
        return json.dumps(self.server.progress()).encode(), "application/json"

    def log_message(self, format: str, *args: Any) -> None:
        """A line for each clip would bury the address."""
