"""Edit and approve: a person changes an action's arguments, and it is judged again."""
