import pytest
from quests.chat import ServerChat, without_key
from quests.replies import command_in

from ptan2.errors import InputError

COMMANDS = ["go east", "take key", "take key from box", "take keycard", "take type A key"]


@pytest.mark.parametrize(
    ("reply", "place"),
    [
        ("go east", 0),
        ('I would say: **"Go East."**', 0),
        ("take the key", 1),
        ("Take a key from the box!", 2),
        ("take keycard", 3),
        ("take the type A key", 4),
        ("take keycard, then go east", 3),
        ("<think>go east?\nNo.</think> take key", 1),
        ("I could go east.\n</think>\n\ntake key", 1),
        ("<think>go east", None),
        ("go eastward", None),
        ("", None),
    ],
)
def test_a_reply_names_a_command_or_none(reply, place):
    assert command_in(reply, COMMANDS) == place


def test_the_server_gets_the_prompt_the_model_and_the_key(server, monkeypatch):
    monkeypatch.setenv("TEXT_GAMES_API_KEY", "sesame")
    server.answer = lambda prompt: f"{prompt} sesame"
    reply = ServerChat(server.url + "/", "tiny", 7, 60)("hello")
    assert (reply, without_key(reply)) == ("hello sesame", "hello [key]")
    body = {"model": "tiny", "max_tokens": 7, "messages": [{"role": "user", "content": "hello"}]}
    assert server.requests == [("/v1/chat/completions", "Bearer sesame", body)]


def test_a_busy_server_is_asked_again_and_a_refusal_is_an_empty_reply(server, monkeypatch):
    monkeypatch.setattr("quests.chat._PAUSES", (0, 0, 0))
    answers = iter([(429, ""), (503, ""), None])
    server.answer = lambda prompt: next(answers)
    assert ServerChat(server.url, "tiny", None, 60)("hello") == ""
    assert [key for _, key, _ in server.requests] == [None] * 3


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((302, ""), "redirects"),
        ((307, ""), "redirects"),
        ((401, "bad key sesame"), r"401: 'bad key \[key\]' Check TEXT_GAMES_API_KEY"),
        ((200, "<html>"), "no chat completion"),
        ((200, '{"choices": []}'), "no chat completion"),
        (5, "no chat completion"),
    ],
)
def test_a_bad_answer_is_an_error_after_one_request(server, monkeypatch, answer, message):
    monkeypatch.setenv("TEXT_GAMES_API_KEY", "sesame")
    server.answer = lambda prompt: answer
    with pytest.raises(InputError, match=message):
        ServerChat(server.url, "tiny", None, 60)("hello")
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "url",
    ["{}", "ftp://{}", "http://{}x", "http://me:sesame@{}", "http://{}?key=sesame", "http://{}/ a"],
)
def test_a_bad_url_is_refused_and_not_repeated(server, url):
    with pytest.raises(InputError, match="--url") as error:
        ServerChat(url.format(f"127.0.0.1:{server.server_port}"), "tiny", None, 60)
    assert "sesame" not in str(error.value)
