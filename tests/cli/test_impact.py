from click.testing import CliRunner

from nistor.cli.main import main
from nistor.store.connect import connection_env
from tests.support.estate import publish, table


def test_a_mistyped_id_gets_near_matches(database):
    publish(database, table("p.d.orders", id="INT64"))
    result = CliRunner(env=connection_env(database.connection)).invoke(
        main, ["impact", "p.d.order"]
    )
    assert (result.exit_code, "did you mean p.d.orders?" in result.stderr) == (2, True)
