"""Checks request bodies against the types in the vendors' SDKs.

Standard input has a line of `{"model": SPEC, "body": ...}` for each request. Unlike the SDKs themselves, this
refuses a field that a type does not declare. Nothing is sent anywhere.
"""

import collections.abc
import enum
import functools
import json
import sys
import types
import typing
from typing import Any

import pydantic
import typing_extensions as te
from anthropic.types.beta import message_create_params as anthropic
from google.genai import types as gemini
from groq.types.chat import completion_create_params as groq
from mistralai.client import models as mistral
from ollama import _types as ollama
from openai.types.chat import completion_create_params as chat
from openai.types.responses import response_create_params as responses


class GeminiRequest(te.TypedDict, total=False):
    """The SDK builds this envelope in code, and has types for all that is inside it."""

    contents: te.Required[list[gemini.Content]]
    systemInstruction: gemini.Content
    tools: list[gemini.Tool]
    toolConfig: gemini.ToolConfig
    generationConfig: gemini.GenerationConfig


class OllamaRequest(ollama.ChatRequest):
    """The SDK also takes any mapping for a message, which would let anything pass."""

    messages: list[ollama.Message]


CHAT = chat.CompletionCreateParamsStreaming | chat.CompletionCreateParamsNonStreaming
TYPES: dict[str, Any] = {
    "openai": responses.ResponseCreateParamsStreaming | responses.ResponseCreateParamsNonStreaming,
    "openai-chat": CHAT,
    "deepseek": CHAT,
    "openrouter": CHAT,
    "anthropic": anthropic.MessageCreateParamsStreaming | anthropic.MessageCreateParamsNonStreaming,
    "gemini": GeminiRequest,
    "groq": groq.CompletionCreateParams,
    "mistral": mistral.ChatCompletionRequest,
    "ollama": OllamaRequest,
}

# Fields that the server takes and the type lacks, by the end of their path.
UNTYPED: dict[str, tuple[str, ...]] = {
    # These two have no SDK of their own: they document additions to OpenAI's.
    "deepseek": ("body.thinking", ".reasoning_content"),
    "openrouter": ("body.reasoning", "body.cache_control"),
    # The SDK speaks a later `anthropic-version` than ours, and that one has no sampling settings.
    "anthropic": ("body.temperature",),
    # The SDK's type of a chunk tells you to send it.
    "groq": ("body.stream_options",),
    # The server has them, and its Python client does not.
    "ollama": ("body.truncate", "body.shift", ".tool_call_id", ".tool_calls[].id"),
}


@functools.cache
def fields_of(kind: Any) -> tuple[dict[str, Any], set[str]]:
    """A record's fields by their names in JSON, and those that it needs."""
    if te.is_typeddict(kind):
        hints = te.get_type_hints(kind, include_extras=True)
        marked = {name for name, hint in hints.items() if te.get_origin(hint) is te.Required}
        return hints, marked
    fields = {field.alias or name: field for name, field in kind.model_fields.items()}
    required = {name for name, field in fields.items() if field.is_required()}
    return {name: field.annotation for name, field in fields.items()}, required


def depth(fault: str) -> int:
    return fault.split(":")[0].count(".")


def faults(value: Any, kind: Any, path: str, untyped: tuple[str, ...]) -> list[str]:
    origin, arguments = te.get_origin(kind), te.get_args(kind)
    wrong = [f"{path}: {json.dumps(value)[:80]} is not {str(kind)[:120]}"]
    if kind in (Any, object):
        return []
    if kind is ollama.Image:  # It is written as its base64.
        return faults(value, str, path, untyped)
    if isinstance(kind, te.TypeAliasType):
        return faults(value, kind.__value__, path, untyped)
    # Mistral's generic aliases only add `null`, which we never send.
    if origin in (te.Required, te.NotRequired, te.Annotated) or isinstance(origin, te.TypeAliasType):
        return faults(value, arguments[0], path, untyped)
    if origin in (typing.Union, types.UnionType):
        each = [faults(value, branch, path, untyped) for branch in arguments]
        # The branch that got furthest is the one that was meant.
        return min(each, key=lambda found: (bool(found), -max(map(depth, found), default=0), len(found)))
    if origin in (typing.Literal, te.Literal):
        return [] if any(value == choice and type(value) is type(choice) for choice in arguments) else wrong
    if origin in (dict, collections.abc.Mapping):
        if not isinstance(value, dict):
            return wrong
        return [f for key, item in value.items() for f in faults(item, arguments[1], f"{path}.{key}", untyped)]
    if origin is not None:
        if not isinstance(value, list):
            return wrong
        return [f for item in value for f in faults(item, arguments[0], f"{path}[]", untyped)]
    if te.is_typeddict(kind) or issubclass(kind, pydantic.BaseModel):
        return record_faults(value, kind, path, untyped) if isinstance(value, dict) else wrong
    if issubclass(kind, enum.Enum):
        return [] if value in [member.value for member in kind] else wrong
    accepted = {float: (int, float), bytes: (str,)}.get(kind, (kind,))
    return [] if type(value) in accepted else wrong


def record_faults(value: dict[str, Any], kind: Any, path: str, untyped: tuple[str, ...]) -> list[str]:
    fields, required = fields_of(kind)
    found = [f"{path}: {name} is missing" for name in required if name not in value]
    for name, item in value.items():
        if f"{path}.{name}".endswith(untyped):
            continue
        if name in fields:
            found += faults(item, fields[name], f"{path}.{name}", untyped)
        else:
            found.append(f"{path}: {name} is no field of {kind.__name__}")
    return found


def check(model: str, body: dict[str, Any]) -> list[str]:
    prefix = model.split(":")[0]
    return faults(body, TYPES[prefix], "body", UNTYPED.get(prefix, ()))


def damaged(body: dict[str, Any]) -> list[dict[str, Any]]:
    """Copies of a body that the check must refuse, or it proves nothing."""
    field = next(name for name in ("messages", "input", "contents") if name in body)
    first = body[field][0]
    return [body | {"colour": 1}, body | {field: [first | {"colour": 1}]}, body | {field: [first | {"role": 1}]}]


def main() -> int:
    requests = [json.loads(line) for line in sys.stdin]
    found: collections.Counter[str] = collections.Counter()
    for request in requests:
        model, body = request["model"], request["body"]
        found.update(f"{model.split(':')[0]} {fault}" for fault in check(model, body))
    for model, body in {request["model"]: request["body"] for request in requests}.items():
        found.update(f"{model}: a damaged body passes" for copy in damaged(body) if not check(model, copy))
    for fault, count in sorted(found.items()):
        print(f"{fault} ({count} times)")
    print(f"{len(requests)} requests of {len({request['model'] for request in requests})} models, {len(found)} faults")
    return int(bool(found) or not requests)


if __name__ == "__main__":
    sys.exit(main())
