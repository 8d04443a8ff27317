#!/usr/bin/env python3
"""Rewrites models.json, beside this file, from the price list that LiteLLM publishes.

    pip download --no-deps litellm && src/provider/select/catalog/refresh.py litellm-*.whl
"""

import json
import re
import sys
import zipfile
from datetime import date
from pathlib import Path
from typing import Any

Json = dict[str, Any]

PRICE_LIST = "litellm/model_prices_and_context_window_backup.json"
# Our provider, its name in the list, and the models worth packaging.
WANTED = {
    "anthropic": ("anthropic", r"claude-(haiku|sonnet|opus|fable)-\d(-\d)?"),
    "openai": ("openai", r"gpt-(4o|4\.1|[5-9][.\d]*)(-(mini|codex|sol|terra|luna|astra))?"),
    "google": ("gemini", r"gemini-[.\d]+-(flash|flash-lite|pro|pro-preview|[a-z]+(on|en))"),
    "openrouter": ("openrouter", r".*"),
    "deepseek": ("deepseek", r"deepseek-(chat|flash|v4-flash|v4-pro)"),
    "zai": ("zai", r"glm-(4\.[67]|[5-9]).*"),
    "opencode-go": ("opencode_go", r"(?!gemini).*"),
    "groq": ("groq", r"(?!.*safeguard).*"),
    "mistral": ("mistral", r"(mistral|devstral|codestral|magistral)(-\w+)?-latest"),
    "xai": ("xai", r"grok-[.\d]+"),
    "azure": ("azure", r"gpt-(4\.1|[5-9][.\d]*)(-(mini|codex|sol|terra|luna|astra))?"),
    "bedrock": ("bedrock_mantle", r"anthropic\..*|openai\.gpt-(oss-\d+b|[.\d]+(-\w+)?)"),
    "chatgpt": ("openai", r"gpt-(5\.[5-9]|[6-9][.\d]*)(-(sol|terra|luna|astra))?"),
}
ADAPTERS = {"/v1/responses": "openai-responses", "/v1/messages": "anthropic-messages"}
RATES = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cache_read": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
}
# Besides Claude, these demand a limit on the reply, or default to a low one.
NEED_A_LIMIT = {"deepseek", "zai", "openrouter", "opencode-go"}
# The window that the list of models gives a ChatGPT plan, whatever the API allows.
PLAN_WINDOW = 272_000
# Where the list is behind: models that it lacks and that are sold like one that it has, and prices.
SOLD_LIKE = {"claude-sonnet-5-6": "claude-sonnet-5-5", "claude-opus-5-6": "claude-opus-5-5"}
# Google's introductory price for these ends with 2026.
PRICES = {
    f"gemini/gemini-{version}-flash": {"input": 1.5, "output": 7.5, "cache_read": 0.15}
    for version in ("3.6", "3.7", "3.8")
}


def price(entry: Json, tier: str = "") -> Json:
    keys = {ours: theirs + tier for ours, theirs in RATES.items()}
    return {ours: round(entry[key] * 1e6, 6) for ours, key in keys.items() if key in entry}


def describe(provider: str, name: str, entry: Json) -> Json:
    model = {
        "id": name,
        "context_window": entry["max_input_tokens"],
        "tools": True,
        "vision": entry.get("supports_vision", False),
        "reasoning": entry.get("supports_reasoning", False),
    }
    if provider == "chatgpt":
        return model | {"context_window": min(entry["max_input_tokens"], PLAN_WINDOW)}
    is_claude = provider in ("anthropic", "bedrock") and "claude" in name
    if (provider in NEED_A_LIMIT or is_claude) and "max_output_tokens" in entry:
        model["max_tokens"] = entry["max_output_tokens"]
    is_older_claude = is_claude and not entry.get("supports_adaptive_thinking")
    if is_older_claude or name.startswith("gemini-2"):
        model["dialect"] = "budget"
    if is_claude and (entry.get("thinking_always_on") or entry.get("thinking_on_by_default")):
        model["thinks_unasked"] = True
    if provider == "opencode-go":  # a subscription, with a protocol for each model
        adapter = ADAPTERS.get(entry["supported_endpoints"][0])
        return model | ({"adapter": adapter} if adapter else {})
    if "input_cost_per_token" in entry:
        model["price"] = price(entry)
    for key in entry:
        if tier := re.fullmatch(r"input_cost_per_token(_above_(\d+)k_tokens)", key):
            model["price"]["long"] = {"above": int(tier[2]) * 1000, **price(entry, tier[1])}
    return model


def main(wheel: Path) -> None:
    entries: Json = json.loads(zipfile.ZipFile(wheel).read(PRICE_LIST))
    for name, sibling in SOLD_LIKE.items():
        entries.setdefault(name, entries[sibling])
    for key, rates in PRICES.items():
        entries[key] |= {RATES[kind]: rate / 1e6 for kind, rate in rates.items()}
    sections = []
    for provider, (listed_as, pattern) in WANTED.items():
        models = {
            name: describe(provider, name, entry)
            for key, entry in entries.items()
            if entry.get("litellm_provider") == listed_as
            and entry.get("supports_function_calling")
            and "max_input_tokens" in entry
            and entry.get("deprecation_date", "9999") > str(date.today())
            and re.fullmatch(pattern, name := key.removeprefix(f"{listed_as}/"))
        }
        rows = ",\n".join(f"   {json.dumps(models[name])}" for name in sorted(models))
        sections.append(f'  "{provider}": [\n{rows}]')
    source = f"LiteLLM {wheel.name.split('-')[1]} (MIT), {PRICE_LIST}"
    head = f'{{"source": "{source}",\n "date": "{date.today()}",\n "models": {{\n'
    Path(__file__).with_name("models.json").write_text(head + ",\n".join(sections) + "}}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
