"""Two ways to get a reply to a prompt: a model in this process, and one behind a URL."""

import contextlib
import functools
import http.client
import json
import os
import time
from collections.abc import Callable
from urllib.parse import urlsplit

import torch

from ptan2.devices import fast_dtype
from ptan2.errors import InputError
from quests.hub import load_pretrained

__all__ = ["KEY_VARIABLE", "Chat", "ServerChat", "hub_chat", "without_key"]

Chat = Callable[[str], str]

# Not OPENAI_API_KEY, which is set for one company and must not go to whatever --url names.
KEY_VARIABLE = "TEXT_GAMES_API_KEY"
_BUSY = (429, 500, 502, 503, 504)
_PAUSES = (1, 4, 15)
_LONGEST_ANSWER = 2**22


def hub_chat(name: str, device: torch.device, reply_tokens: int) -> Chat:
    """It decodes greedily, so a prompt that comes again need not be run again."""
    tokenizer, model = load_pretrained(name, "AutoModelForCausalLM", fast_dtype(device))
    if not tokenizer.chat_template:
        raise InputError(f"{name} has no chat template. Choose an instruction-tuned model.")
    model.to(device)

    @functools.lru_cache(maxsize=1000)
    def chat(prompt: str) -> str:
        tokens = tokenizer.apply_chat_template(
            [{"role": "user", "content": prompt}],
            add_generation_prompt=True,
            return_dict=True,
            return_tensors="pt",
        ).to(device)
        (output,) = model.generate(**tokens, max_new_tokens=reply_tokens, do_sample=False)
        reply = output[tokens["input_ids"].shape[1] :]
        return str(tokenizer.decode(reply, skip_special_tokens=True))

    return chat


class ServerChat:
    """An OpenAI-compatible server. It contacts that host alone: no proxy, and no redirect."""

    def __init__(self, url: str, model: str, reply_tokens: int | None, timeout: float) -> None:
        try:
            parts = urlsplit(url)
            host, port = parts.hostname, parts.port
        except ValueError:
            raise InputError("--url has a bad host or port.") from None
        if parts.scheme not in ("http", "https") or not host or not _is_plain(url):
            raise InputError("--url must look like http://localhost:8000/v1.")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise InputError(
                f"--url is saved, so it may have no password or query. Put a key in {KEY_VARIABLE}."
            )
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not _is_plain(self._key):
            raise InputError(f"{KEY_VARIABLE} has a character that no key has.")
        secure = parts.scheme == "https"
        kind = http.client.HTTPSConnection if secure else http.client.HTTPConnection
        self._connect = functools.partial(kind, host, port or kind.default_port, timeout=timeout)
        self._path = parts.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        self._url = url
        self._options = {"model": model} | ({"max_tokens": reply_tokens} if reply_tokens else {})

    def __call__(self, prompt: str) -> str:
        body = json.dumps({**self._options, "messages": [{"role": "user", "content": prompt}]})
        status, answer = self._post(body)
        for pause in _PAUSES:
            if status in _BUSY:
                time.sleep(pause)
                status, answer = self._post(body)
        if 300 <= status < 400:
            raise InputError(f"{self._url} redirects, which is not followed. Give the final URL.")
        if status != 200:
            hint = f" Check {KEY_VARIABLE}." if status in (401, 403) else ""
            raise InputError(f"{self._url} answered {status}: {self._excerpt(answer)}{hint}")
        with contextlib.suppress(ValueError, LookupError, TypeError):
            reply = json.loads(answer)["choices"][0]["message"]["content"]
            if isinstance(reply, str | None):  # A refusal has no content.
                return reply or ""
        raise InputError(f"{self._url} gave no chat completion: {self._excerpt(answer)}")

    def _post(self, body: str) -> tuple[int, str]:
        headers = {"Content-Type": "application/json"}
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        try:
            with contextlib.closing(self._connect()) as connection:
                connection.request("POST", self._path, body, headers)
                response = connection.getresponse()
                return response.status, response.read(_LONGEST_ANSWER).decode(errors="replace")
        except (OSError, http.client.HTTPException) as error:
            raise InputError(f"No answer from {self._url}: {self._excerpt(str(error))}") from None

    def _excerpt(self, text: str) -> str:
        return repr(without_key(text)[:200])


def without_key(text: str) -> str:
    """For whatever is shown or written down."""
    key = os.environ.get(KEY_VARIABLE, "").strip()
    return text.replace(key, "[key]") if key else text


def _is_plain(text: str) -> bool:
    return all("!" <= character <= "~" for character in text)
