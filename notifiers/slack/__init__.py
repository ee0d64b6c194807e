"""Cards in Slack, and the answers that come back."""
