"""A model behind an OpenAI-compatible endpoint, such as that of Ollama, vLLM or llama.cpp."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from ingest.photos import data_url
from kg.errors import UnavailableError
from kg.paths import printable
from kgvqa.vlm.interface import Prompt

if TYPE_CHECKING:
    import openai

_DEFAULT_SECONDS = 120
# Enough for a model that reasons before it answers.
_MAX_TOKENS = 1024
_HEADERS = {"host", "accept", "accept-encoding", "content-type", "content-length", "user-agent"}


class ServedModel:
    """Without a `name`, it is the server's only model."""

    def __init__(self, url: str, name: str | None) -> None:
        self._url, self._name = _checked(url), name
        self._key = os.environ.get("KGVQA_VLM_KEY", "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise UnavailableError("KGVQA_VLM_KEY has a character that no key has. Set it again.")
        self._seconds = _seconds(os.environ.get("KGVQA_VLM_TIMEOUT") or str(_DEFAULT_SECONDS))
        self._gives_probabilities = True

    @property
    def name(self) -> str:
        if self._name is None:
            with self._faults_explained():
                names = [each.id for each in self._client.models.list().data]
            if len(names) != 1:
                listed = printable(", ".join(names))[:300] or "no model"
                raise self._fault(f"lists {listed}", "Set KGVQA_VLM to the one to use.")
            [self._name] = names
        return self._name

    def propose(self, prompt: Prompt) -> dict[str, float | None]:
        name = self.name
        with self._faults_explained():
            choice = self._completion(name, prompt).choices[0]
            answer = (choice.message.content or "").rpartition("</think>")[2].strip()
            tokens = (choice.logprobs and choice.logprobs.content) or []
        if not answer or choice.finish_reason == "length":
            raise self._fault(
                f"gave no whole answer within {_MAX_TOKENS} tokens",
                "Turn the model's reasoning off, or serve another.",
            )
        # With its reasoning among the tokens, their sum would not be the answer's.
        is_bare = 0 < sum(len(each.token) for each in tokens) < 2 * len(answer) + 24
        return {answer: sum(each.logprob for each in tokens) if is_bare else None}

    def score(self, prompt: Prompt, answers: Sequence[str]) -> None:
        return None

    def _completion(self, name: str, prompt: Prompt) -> openai.types.chat.ChatCompletion:
        import openai

        request: dict[str, Any] = {
            "model": name,
            "messages": [{"role": "user", "content": _content(prompt)}],
            "temperature": 0,
            "max_tokens": _MAX_TOKENS,
        }
        create: Any = self._client.chat.completions.create
        if self._gives_probabilities:
            try:
                return create(**request, logprobs=True)  # type: ignore[no-any-return]
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                if "logprobs" not in error.response.text:
                    raise
                self._gives_probabilities = False
        return create(**request)  # type: ignore[no-any-return]

    @cached_property
    def _client(self) -> openai.OpenAI:
        import openai

        def authorise(request: Any) -> None:
            """The client adds headers from OPENAI_ variables, which are not for this server."""
            for header in set(request.headers) - _HEADERS:
                del request.headers[header]
            if self._key:
                request.headers["authorization"] = f"Bearer {self._key}"

        # A redirect would send the photo somewhere that the user has not named.
        http = openai.DefaultHttpxClient(
            event_hooks={"request": [authorise]}, follow_redirects=False
        )
        return openai.OpenAI(
            base_url=self._url,
            api_key="unused",
            timeout=self._seconds,
            max_retries=0,
            http_client=http,
        )

    @contextmanager
    def _faults_explained(self) -> Iterator[None]:
        """The client's errors are left out of the chain, since a server may repeat the key."""
        import openai

        try:
            yield
        except openai.APITimeoutError:
            cause = f"did not answer within {self._seconds:g} seconds"
            raise self._fault(cause, "Check the server, or raise KGVQA_VLM_TIMEOUT.") from None
        except openai.APIConnectionError:
            raise self._fault("cannot be reached", "Start it, or unset KGVQA_VLM_URL.") from None
        except openai.AuthenticationError, openai.PermissionDeniedError:
            raise self._fault("refused access", "Set KGVQA_VLM_KEY to its key.") from None
        except openai.APIStatusError as error:
            said = printable(self._without_key(error.response.text))[:200]
            remedy = (
                "Check that KGVQA_VLM_URL ends in /v1, and that KGVQA_VLM names its vision model."
            )
            raise self._fault(f"answered {error.status_code} ({said})", remedy) from None
        except openai.OpenAIError, AttributeError, LookupError, TypeError, ValueError:
            cause = "does not answer as an OpenAI-compatible server does"
            raise self._fault(cause, "Check KGVQA_VLM_URL, which usually ends in /v1.") from None

    def _fault(self, cause: str, remedy: str) -> UnavailableError:
        return UnavailableError(self._without_key(f"The server at {self._url} {cause}. {remedy}"))

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "***") if self._key else text


def _checked(url: str) -> str:
    try:
        parts = urlsplit(url.strip())
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or "@" in parts.netloc or parts.query:
        raise UnavailableError(
            "KGVQA_VLM_URL must be like http://localhost:11434/v1. A key goes in KGVQA_VLM_KEY."
        )
    path = parts.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
    return f"{parts.scheme}://{parts.netloc}{path}"


def _seconds(setting: str) -> float:
    if not (setting.replace(".", "", 1).isdecimal() and 0 < float(setting) < math.inf):
        raise UnavailableError(f"KGVQA_VLM_TIMEOUT must be a number of seconds, not {setting!r}.")
    return float(setting)


def _content(prompt: Prompt) -> list[dict[str, Any]]:
    """The photo's pixels are written anew, so none of its metadata goes with them."""
    photo = data_url(prompt.image(), 90)
    facts = "".join(f"- {each}\n" for each in prompt.facts)
    text = (facts and f"These facts may or may not help:\n{facts}\n") + prompt.instruction
    return [{"type": "image_url", "image_url": {"url": photo}}, {"type": "text", "text": text}]
