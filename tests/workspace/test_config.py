import pytest

from nistor.errors import InputError
from nistor.sources.load import load_workspace
from nistor.sources.sql_files import SqlConfig
from nistor.workspace.config import read_config

SQL = '[[sources]]\nkind = "sql"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('default_project = "shop.raw"', "1: `default_project`: may hold only letters"),
        ("a = 1\nb = = 2", "2: Invalid value"),
        (
            '\ndefault_projet = "p"',
            "2: unknown key `default_projet`; did you mean `default_project`?",
        ),
        (
            f'{SQL}path = "a"\n{SQL}# pth = 1\npth = "b"',
            "7: unknown key `pth`; did you mean `path`?",
        ),
        ('[[sources]]\nkind = "tableau"', "2: `kind` must be one of catalog, bigquery"),
        ('[[sources]]\npath = "a"', "1: `sources`: missing the key `kind`"),
        ('[sources]\nkind = "sql"', "1: `sources`: start each entry with [[sources]]"),
        (f'{SQL}include = "*.sql"', "3: `sources.include`: expected `array`, got `str`"),
        (f"{SQL}{SQL}", "3: the source name `sql` is taken"),
        (f'{SQL}path = "/srv/sql"', "1: `path` must be relative"),
        ('\n[[sources]]\nkind = "bigquery"', "2: name the `projects`, or set `default_project`"),
        ('[[sources]]\nkind = "dataform"', "1: `sources`: give either `path`"),
        ('[[sources]]\nkind = "microstrategy"\nurl = "https://u:secret@h"', "3: `url` must be"),
        (
            '[[sources]]\nkind = "castor"\ntoken_env = "secret value"',
            "3: `token_env` must be the name",
        ),
        ('[[destinations]]\nfile = "{a}.sql"\ntable = "d.{b}"', "3: `table` uses {b}"),
        ('[[destinations]]\nfile = "a.sql"\ntable = "d.t"', "3: `d.t` needs a project"),
        ('[[assets]]\nid = "churn"', "2: `churn` is neither project.dataset.table nor kind:name"),
        ('[[assets]]\nid = "a:b"\n[[assets]]\nid = "a:b"', "4: a:b is declared twice"),
        ('[[assets]]\nid = "a:b"\nreads = { "p.d.t" = ["x`y"] }', "3: `x`y` is not a column"),
    ],
)
def test_a_bad_configuration_names_its_line_and_cause(write, text, message):
    with pytest.raises(InputError) as caught:
        load_workspace(write({"nistor.toml": text}))
    assert f"nistor.toml:{message}" in str(caught.value)
    assert "secret" not in str(caught.value).partition("nistor.toml")[2]


def test_the_check_table_is_passed_on_as_written(write):
    root = write({"nistor.toml": "\ufeff[check]\r\nanything = [1]\r\n"})
    assert read_config(root, {"sql": SqlConfig}).config.check == {"anything": [1]}
