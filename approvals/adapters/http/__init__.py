"""What the transports for httpx and httpx2 share. The two libraries are alike, but neither takes the other's classes."""
