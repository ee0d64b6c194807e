import pytest
import sqlalchemy

from tests.postgres import Postgres


def execute(url, statement):
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as connection:
        result = connection.exec_driver_sql(statement)
        return result.scalar() if result.returns_rows else None


@pytest.mark.skipif(not Postgres.available(), reason="PostgreSQL is not installed")
def test_a_copied_database_survives_a_crash_of_the_server():
    with Postgres() as server:
        template = server.create_database()
        execute(template, "CREATE TABLE answers AS SELECT 42")
        url = server.create_database(template)
        server.stop(immediate=True)
        with pytest.raises(sqlalchemy.exc.OperationalError):
            execute(url, "SELECT 1")
        server.start()
        assert execute(url, "SELECT * FROM answers") == 42
        server.drop_database(url)
        with pytest.raises(sqlalchemy.exc.OperationalError, match="does not exist"):
            execute(url, "SELECT 1")
