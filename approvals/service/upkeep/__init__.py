"""Looking after the installation: backups, moves, retention, metrics and time."""
