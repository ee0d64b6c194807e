"""The audit log: encrypted events, chained by hash so that it can be verified without any secret."""
