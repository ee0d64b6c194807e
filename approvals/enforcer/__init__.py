"""The budget contract as pure functions: no I/O, and time is an argument."""
