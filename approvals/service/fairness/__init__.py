"""Sharing one server among agent keys, so that none of them can delay another key or a person."""
