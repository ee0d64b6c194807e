"""Facts about the installation as a whole."""

from approvals.store.tables.columns import Id, Table


class Fact(Table, table=True):
    __tablename__ = "facts"

    id: Id
    value: str
