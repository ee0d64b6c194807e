"""What is particular to a connection to a model server, which agents reach through the gateway."""

import re

# Whose API it speaks.
MODEL_KINDS = ("openai", "anthropic")

_AZURE = re.compile(r"https://[^/]+\.(?:azure\.(?:com|us|cn)|azure-api\.net)(?=[:/]|$)")
_DEPLOYMENT = re.compile(r"([\w.:/-]{1,100})=([\w.:/@-]{1,100})", re.ASCII)


def is_azure(url: str) -> bool:
    return bool(_AZURE.match(url))


def base_url(kind: str, url: str) -> str:
    """As the provider's own SDK would be given it, from the forms that consoles and manuals show."""
    url = url.rstrip("/")
    if kind == "anthropic":
        return url.removesuffix("/messages").removesuffix("/v1")
    if (azure := _AZURE.match(url)) and url[azure.end() :] in ("", "/openai"):
        return f"{azure[0]}/openai/v1"
    return url.removesuffix("/chat/completions")


def usual_auth(kind: str, url: str) -> str:
    return "header:x-api-key" if kind == "anthropic" else "header:api-key" if is_azure(url) else "bearer"


def deployments_in(text: str) -> dict[str, str]:
    pairs = [_DEPLOYMENT.fullmatch(pair) for pair in re.sub(r"\s*=\s*", "=", text.lower()).replace(",", " ").split()]
    models = {pair[1]: pair[2] for pair in pairs if pair}
    if len(models) < len(pairs):
        raise ValueError(
            "must be NAME=MODEL, once for each name, such as chat-prod=gpt-4o, search=text-embedding-3-small"
        )
    return models
