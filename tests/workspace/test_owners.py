import pytest

from nistor.sources.load import load_workspace

CODEOWNERS = r"""
# The last match wins.
*                    @everyone
/warehouse/marts/    @analytics ada@shop.example  # two owners
warehouse/top/*      @top
*.draft.sql
/warehouse/with\ space/ @spaced
"""


@pytest.mark.parametrize(
    ("file", "owners"),
    [
        ("raw/a.sql", ("@everyone",)),
        ("marts/deep/a.sql", ("@analytics", "ada@shop.example")),
        ("marts/a.draft.sql", ()),
        ("top/a.sql", ("@top",)),
        ("top/deep/a.sql", ("@everyone",)),
        ("with space/a.sql", ("@spaced",)),
        (None, ()),
    ],
)
def test_codeowners_at_the_git_root_apply_to_a_workspace_below_it(write, file, owners):
    root = write({".git/HEAD": "", ".github/CODEOWNERS": CODEOWNERS, "warehouse/a.sql": ""})
    assert load_workspace(root / "warehouse").owners_of("p.d.t", file) == owners


def test_codeowners_above_the_repository_do_not_apply(write):
    root = write({"CODEOWNERS": "* @stranger", "repo/.git": "gitdir: elsewhere"})
    assert load_workspace(root / "repo").owners_of("p.d.t", "a.sql") == ()


def test_id_patterns_and_gitlab_sections_add_up(write):
    root = write(
        {
            "nistor.toml": '[owners]\n"p.d.*" = ["a", "b"]\n"p.*" = "a"\n"q.*" = "z"',
            "CODEOWNERS": "[Data] @data\n*.sql\n^[Review][2]\n*.sql @review",
        }
    )
    assert load_workspace(root).owners_of("p.d.t", "a.sql") == ("a", "b", "@data", "@review")
