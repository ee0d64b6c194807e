"""What the product does, one verb a file. Every door calls these, and permissions are checked here."""
