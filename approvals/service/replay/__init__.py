"""Trying another policy on recorded runs, by putting them through the same verbs again on a scratch store."""
