"""Run by Alembic, on the connection that `approvals.store.migrate` hands it."""

from alembic import context

from approvals.store.tables import all_tables

context.configure(connection=context.config.attributes["connection"], target_metadata=all_tables())
context.run_migrations()
