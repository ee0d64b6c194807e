"""What a model API call may use and what it did use, read from its bytes. No I/O."""

from approvals.adapters.model_wire.apis import Api, api_of
from approvals.adapters.model_wire.events import WholeEvents
from approvals.adapters.model_wire.metering import Meter
from approvals.adapters.model_wire.prompts import text_tokens
from approvals.adapters.model_wire.request import ModelRequest

__all__ = ["Api", "Meter", "ModelRequest", "WholeEvents", "api_of", "text_tokens"]
