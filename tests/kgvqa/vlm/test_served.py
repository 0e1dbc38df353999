"""A model behind KGVQA_VLM_URL: a real server, and one that records or misbehaves."""

import base64
import io
import json
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests
from PIL import Image

from kgvqa import Engine
from tests.neo4j_server import free_port
from tests.support import CAT_PHOTO, HUNG_SECONDS, embedded, error_of, kgvqa

ASK = "ask", "-q", "Which animal can purr?", "--labels", "cat,dog", "--image"
KEY = "s3cret-of-ours"


def completion(text, logprobs=None, finish="stop"):
    tokens = logprobs and {"content": [{"token": "ca", "logprob": each} for each in logprobs]}
    choice = {"message": {"content": text}, "logprobs": tokens, "finish_reason": finish}
    return 200, {"choices": [choice]}


@pytest.fixture
def endpoint(graph, monkeypatch):
    """It answers with `reply`, a status and a body, or with what that function gives."""
    state = SimpleNamespace(reply=completion("Cat."), asked=[], models=["the-only-one"])

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

        def do_GET(self):
            self.send(200, {"data": [{"id": each} for each in state.models]})

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            state.asked.append((self.path, self.headers, body))
            self.send(*(state.reply(body) if callable(state.reply) else state.reply))

        def send(self, status, body):
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.send_header("location", "/elsewhere")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.05,), daemon=True).start()
        monkeypatch.delenv("KGVQA_VLM")
        monkeypatch.setenv("KGVQA_VLM_URL", f"http://127.0.0.1:{http.server_port}")
        yield state
        http.shutdown()


@embedded
@pytest.mark.parametrize("key", [KEY, None])
def test_it_gets_the_facts_and_the_pixels_and_only_its_own_key(
    endpoint, tmp_path, monkeypatch, key
):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: private")
    monkeypatch.setenv("KGVQA_VLM_KEY", key or "")
    (exif := Image.Exif())[271] = "private"
    Image.open(CAT_PHOTO).save(photo := tmp_path / "private.jpg", exif=exif, comment="private")

    answer = kgvqa(*ASK, photo)

    assert (answer["answer"], answer["paths"][0]["text"]) == ("cat", "cat can purr")
    [(path, headers, body)] = endpoint.asked
    assert (path, body["model"]) == ("/v1/chat/completions", "the-only-one")
    assert headers["authorization"] == (key and f"Bearer {key}")
    picture, text = body["messages"][0]["content"]
    jpeg = base64.b64decode(picture["image_url"]["url"].partition(",")[2])
    assert Image.open(io.BytesIO(jpeg)).size == Image.open(CAT_PHOTO).size
    assert "- cat can purr\n" in text["text"]
    assert b"private" not in jpeg + f"{headers}{text}".encode()


@embedded
def test_its_probabilities_count_if_it_gives_any(endpoint):
    def confidence(reply):
        endpoint.reply = reply
        with Engine() as engine:
            answer = engine.ask("What colour is it?", labels=["cat"], image=CAT_PHOTO)
        assert (answer.answer, answer.source) == ("grey", "picture")
        return answer.confidence

    def refuses_them(body):
        return (422, {"detail": "no logprobs"}) if "logprobs" in body else completion("**Grey**")

    low, high = (confidence(completion("Grey.", [each, 0])) for each in (-2, -0.01))
    assert low < confidence(refuses_them) < high


@embedded
@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((401, {"error": f"bad key {KEY}"}), "refused access. Set KGVQA_VLM_KEY"),
        ((500, {"error": f"no memory for {KEY}"}), "no memory for ***"),
        ((307, {}), "answered 307"),
        ((200, {"choices": []}), "does not answer as an OpenAI-compatible server"),
        ((200, "hello"), "does not answer as an OpenAI-compatible server"),
        (completion("Let me think", finish="length"), "no whole answer"),
        (lambda body: time.sleep(1) or completion("Cat"), "within 0.5 seconds"),
    ],
)
def test_a_fault_is_an_error_without_the_key(endpoint, monkeypatch, reply, message):
    monkeypatch.setenv("KGVQA_VLM_KEY", KEY)
    monkeypatch.setenv("KGVQA_VLM", "named")
    monkeypatch.setenv("KGVQA_VLM_TIMEOUT", "0.5" if callable(reply) else "")
    endpoint.reply = reply
    error = " ".join(error_of(*ASK, CAT_PHOTO).split())
    assert message in error and KEY not in error
    assert len(endpoint.asked) == 1


@embedded
def test_wrong_settings_are_explained(endpoint, monkeypatch):
    endpoint.models = ["one", "two"]
    assert "lists one, two. Set KGVQA_VLM" in error_of(*ASK, CAT_PHOTO)
    monkeypatch.setenv("KGVQA_VLM_URL", f"http://127.0.0.1:{free_port()}/v1")
    assert "cannot be reached" in error_of(*ASK, CAT_PHOTO)
    for url in ("localhost:11434", f"http://me:{KEY}@localhost/v1", "http://localhost:port"):
        monkeypatch.setenv("KGVQA_VLM_URL", url)
        error = error_of(*ASK, CAT_PHOTO)
        assert "must be like" in error and KEY not in error


@embedded
def test_nothing_is_sent_with_no_photo_or_no_model(endpoint, monkeypatch):
    assert kgvqa(*ASK[:-1])["answer"] == "cat"
    monkeypatch.setenv("KGVQA_VLM", "None")
    assert kgvqa(*ASK, CAT_PHOTO)["answer"] == "cat"
    assert endpoint.asked == []


@embedded
def test_transformers_serve_answers(graph, with_vlm, tmp_path, monkeypatch):
    (folder := tmp_path / "model").mkdir()
    for file in with_vlm.iterdir():
        (folder / file.name).symlink_to(file)
    # Split into tiles, a photo would take a minute.
    settings = json.loads((file := folder / "preprocessor_config.json").read_text())
    file.unlink()
    file.write_text(json.dumps(settings | {"do_image_splitting": False}))
    port, program = free_port(), Path(sys.executable).with_name("transformers")
    options = "--host", "127.0.0.1", "--port", str(port), "--dtype", "float32", "--device", "cpu"
    with subprocess.Popen([program, "serve", folder, *options]) as process:
        try:
            for _ in range(HUNG_SECONDS):
                assert process.poll() is None
                try:
                    requests.get(f"http://127.0.0.1:{port}/health", timeout=HUNG_SECONDS)
                    break
                except requests.ConnectionError:
                    time.sleep(1)
            monkeypatch.setenv("KGVQA_VLM_URL", f"http://127.0.0.1:{port}/v1")
            monkeypatch.setenv("KGVQA_VLM", str(folder))
            answer = kgvqa(
                "ask", "-q", "What animal is this?", "--labels", "", "--image", CAT_PHOTO
            )
        finally:
            process.kill()
    assert (answer["answer"], answer["source"]) == ("cat", "picture")
