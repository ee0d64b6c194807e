"""`approvals exec`: a child process that ends when its run does."""
