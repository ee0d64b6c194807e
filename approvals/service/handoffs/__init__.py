"""What a stopped run leaves behind, and the budget that is recommended for the next."""
