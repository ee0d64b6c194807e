from typing import ClassVar

from approvals.settings import SettingsGroup
from approvals.values.durations import MINUTE_MS
from approvals.values.fields import DurationMs

# What a caller may ask for with X-Approvals-Wait.
LONGEST_WAIT_MS = 10 * MINUTE_MS


class ConnectionSettings(SettingsGroup):
    prefix: ClassVar[str] = "APPROVALS_CONNECTIONS_"

    # boto3 and nginx give up after a minute, and Stripe's SDKs after 80 s. A 402 tells them more than silence would.
    wait: DurationMs = 55_000
    """How long a connection's call waits for a person. Keep it below the SDK's own timeout."""
