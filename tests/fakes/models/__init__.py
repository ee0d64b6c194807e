"""A local stand-in for OpenAI's and Anthropic's APIs. Start at `FakeModels`."""

from .script import Failure, Reply, Request, ToolCall, Usage
from .server import FakeModels, models_process

__all__ = ["Failure", "FakeModels", "Reply", "Request", "ToolCall", "Usage", "models_process"]
