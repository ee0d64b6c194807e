"""Where the budget goes: the report, a run's spend over time, and drafts of a better policy."""
