"""What the transports for httpx and httpx2 share. The libraries are alike, but each needs its own classes."""
