"""What each page shows, and the searches behind its lists."""
