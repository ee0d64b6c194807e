"""Tables, migrations, the write path and wake-ups, on SQLite or PostgreSQL."""
