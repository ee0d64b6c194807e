"""The peers, which run in an environment of their own, with no inherited variables. `make bench` installs it."""
