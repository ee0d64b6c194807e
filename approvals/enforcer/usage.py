"""What a model call may use or did use, in the terms by which providers bill."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from approvals.model_calls.features import MAX_INNER_CALLS, STANDARD_TIERS
from approvals.values.fields import Count, Input, LowerName

_STANDARD_TIERS = {tier for tiers in STANDARD_TIERS.values() for tier in tiers}

# Providers have many words for their standard tier, and a caller may pass on any of them.
Tier = Annotated[LowerName | None, AfterValidator(lambda tier: None if tier in _STANDARD_TIERS else tier)]


class Counts(Input):
    """`input_tokens` includes the cached and audio ones, `cache_write_tokens` the long-lived ones, and
    `output_tokens` reasoning and audio. `model` is for counts that another model than the call's own has run up."""

    input_tokens: Count = 0
    output_tokens: Count = 0
    cache_read_tokens: Count = 0
    cache_write_tokens: Count = 0
    cache_write_1h_tokens: Count = 0
    cache_write_12h_tokens: Count = 0
    input_audio_tokens: Count = 0
    output_audio_tokens: Count = 0
    web_searches: Count = 0
    file_searches: Count = 0
    containers: Count = 0
    model: LowerName | None = None
    min_output_tokens: Count | None = Field(
        default=None, description="In a request: the caller can lower its output cap this far, if it is told to."
    )

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.cache_read_tokens + self.cache_write_tokens > self.input_tokens:
            raise ValueError("input_tokens must include cache_read_tokens and cache_write_tokens")
        if self.cache_write_1h_tokens + self.cache_write_12h_tokens > self.cache_write_tokens:
            raise ValueError("cache_write_tokens must include cache_write_1h_tokens and cache_write_12h_tokens")
        if self.input_audio_tokens > self.input_tokens or self.output_audio_tokens > self.output_tokens:
            raise ValueError("input_tokens and output_tokens must include their audio tokens")
        return self

    def with_least_output(self) -> Self:
        least = min(self.min_output_tokens or self.output_tokens, self.output_tokens)
        return self.model_copy(
            update={"output_tokens": least, "output_audio_tokens": min(least, self.output_audio_tokens)}
        )


class Usage(Counts):
    """`provider` is a base URL or a name, such as `groq`. `inner_calls`, such as an advisor's, are billed on top."""

    provider: LowerName | None = None
    service_tier: Tier = None
    speed: Tier = None
    inference_geo: Tier = None
    inner_calls: Annotated[list[Counts], Field(max_length=MAX_INNER_CALLS)] | None = None

    @property
    def total(self) -> int:
        return sum(call.input_tokens + call.output_tokens for call in (self, *(self.inner_calls or ())))

    def with_least_output(self) -> Self:
        least = super().with_least_output()
        inner_calls = [call.with_least_output() for call in self.inner_calls or ()]
        return least.model_copy(update={"inner_calls": inner_calls}) if inner_calls else least

    def shown(self) -> dict[str, int | str]:
        """What is stated, for a card."""
        shown = {name: value for name, value in vars(self).items() if value}
        if self.inner_calls:
            shown["inner_calls"] = "; ".join(
                f"{call.model or 'the same model'}: {call.input_tokens:,} in, {call.output_tokens:,} out"
                for call in self.inner_calls
            )
        return shown
