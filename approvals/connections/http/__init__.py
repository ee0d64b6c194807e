"""HTTP connections: `/connections/NAME/...`. `sender.py` has the steps."""
