"""Reading, exporting, checking and signing the audit log. `events` writes it."""
