"""The channels that tell people and programs about cards and runs. Import it as `approvals.notifiers`."""

from .channels import Channels

__all__ = ["Channels"]
