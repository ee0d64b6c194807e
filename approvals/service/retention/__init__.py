"""Deleting whole tasks once they are old, so that the database stops growing."""
