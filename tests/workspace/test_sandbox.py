import jinja2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nistor.workspace.templates.sandbox import Sandbox
from nistor.workspace.templates.unknowns import copied


def render(root, text, file="q.sql", **names):
    return Sandbox(root).render(text, file, lambda: {k: copied(v, k) for k, v in names.items()})


def texts(rendered):
    assert not rendered.errors
    return [arm.sql for arm in rendered.arms]


@pytest.mark.parametrize(
    ("text", "arms"),
    [
        ("{{ params.days }} {{ params.zone }} {{ a['b'].c }}", ["7 {params_zone} {a_b_c}"]),
        ("{{ a | default('x') }} {{ params.get('b', 2) }}", ["x 2"]),
        ("{{ 'p.' + a ~ '.t' }}", ["p.{a}.t"]),
        ("{% for k, v in a.items() %}{{ loop.last }}{% endfor %}", ["True"]),
        ("{% if a %}1{% else %}2{% endif %}{% if not a %}3{% endif %}", ["23", "1"]),
        ("{% if a == 1 %}x{% elif a == 2 %}y{% else %}z{% endif %}", ["x", "y", "z"]),
        ("{% if a and b() %}x{% endif %}", ["", "x"]),
        ("{% if a %}1{% endif %}{% if b %}{% if a %}2{% endif %}{% endif %}", ["", "1", "12"]),
        ("{{ 'x' if a is defined else 'y' }}", ["y", "x"]),
        ("{% if params.days > 3 %}x{% else %}y{% endif %}", ["x"]),
        ("{% for c in [{'a': 1}] %}{% if c.b %}x{% endif %}{% endfor %}", [""]),
    ],
)
def test_what_has_no_value_is_a_placeholder_and_each_arm_is_read(tmp_path, text, arms):
    assert texts(render(tmp_path, text, params={"days": 7})) == arms


def test_it_counts_the_variables_that_need_values(tmp_path):
    text = "{{ a.b }}{{ a.b | upper }}{{ c.lower() }}{% if is_init() %}{% endif %}"
    assert render(tmp_path, text).missing == {"a.b": 2, "c": 1}


def test_each_line_knows_its_line_in_the_file(tmp_path):
    (tmp_path / "part.sql").write_text("i\nj\n")
    text = (
        "{% macro two() %}m\nn{% endmacro -%}\n\na\n{% for x in [1, 2] -%}\n  b{{ x }}\n"
        "{% endfor %}\n{{ two() }}\n{# a\nnote #}\n{% include 'part.sql' %}\nz"
    )
    (arm,) = render(tmp_path, text, "deep/er/q.sql").arms
    lines = {text: line for text, line in zip(arm.sql.split("\n"), arm.lines, strict=True) if text}
    assert lines == {"a": 4, "b1": 6, "b2": 6, "m": 8, "n": 8, "i": 11, "j": 11, "z": 12}


def test_a_tool_brings_its_own_macros(tmp_path):
    sandbox = Sandbox(tmp_path)

    def names():
        known = {"ref": lambda name: f"p.d.{name}"}
        known |= sandbox.macros("{% macro a(t) %}{{ b(t) }}{% endmacro %}", known)
        known |= sandbox.macros("{% macro b(t) %}FROM {{ ref(t) }}{% endmacro %}", known)
        return known

    assert texts(sandbox.render("{{ a('t') }}", "q.sql", names)) == ["FROM p.d.t"]


DOUBLE = (
    "{%% set n = namespace(v=%s) %%}{%% for _ in range(99) %%}{%% set n.v = %s %%}{%% endfor %%}"
)


@pytest.mark.parametrize(
    "text",
    [
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{% set l = [1] %}{% for a in l %}{% do l.append(1) %}{% endfor %}",
        "{% for a in range(99999) %}" + "x" * 5000 + "{% endfor %}",
        "{% set s %}{% for a in range(99999) %}" + "x" * 5000 + "{% endfor %}{% endset %}",
        "{% macro f() %}{{ f() }}{{ f() }}{% endmacro %}{{ f() }}",
        "{{ 'x' * 10**10 }}",
        "{{ 9**(9**9) }}",
        "{{ range(10**9) | list }}",
        "{{ 'x'.ljust(10**10) }}",
        "{{ ['x'] | map('center', 10**10) | list }}",
        "{{ '%9999999999d' % 1 }}",
        "{{ '{:>9999999999}'.format(1) }}",
        "{{ ('x' * 30000).replace('x', 'y' * 30000) }}",
        "{{ range(99999) | join('y' * 99999) }}",
        DOUBLE % ("'x'", "n.v ~ n.v"),
        DOUBLE % ("[1]", "[n.v, n.v]"),
        DOUBLE % ("3", "n.v * n.v"),
        "{{ " + "(" * 5000 + "1" + ")" * 5000 + " }}",
        "{% include 'q.sql' %}",
    ],
    ids=lambda text: text[:60],
)
def test_a_template_past_a_limit_is_refused(tmp_path, text):
    (tmp_path / "q.sql").write_text(text)
    rendered = render(tmp_path, text)
    assert (rendered.arms, [error.code for error in rendered.errors]) == ((), ["limit_exceeded"])


@pytest.mark.parametrize(
    "tag",
    [
        "{% include '../outside.sql' %}",
        "{% include '.env' %}",
        "{% include 'link.sql' %}",
        "{% include 'alias.sql' %}",
        "{% include outside %}",
        "{{ cycler.__init__.__globals__ }}",
        "{{ '' | attr('__class__') }}",
        "{{ '{0.__class__}'.format(1) }}",
    ],
)
def test_a_template_reaches_no_secret(tmp_path, tag):
    root = tmp_path / "workspace"
    root.mkdir()
    for path in (tmp_path / "outside.sql", root / ".env"):
        path.write_text("hunter2")
    (root / "link.sql").symlink_to(tmp_path / "outside.sql")
    (root / "alias.sql").symlink_to(root / ".env")
    rendered = render(root, f"SELECT\n{tag}", outside=str(tmp_path / "outside.sql"))
    assert (rendered.arms, [(e.code, e.line) for e in rendered.errors]) == ((), [("refused", 2)])


_PIECES = st.recursive(
    st.sampled_from(["a\n", " ", "{{ n + 1 }}", "{{ l | join(',') }}", "{{- s[1:] ~ n -}}"]),
    lambda inner: st.builds(
        lambda form, parts: form.replace("@", "".join(parts)),
        st.sampled_from(
            [
                "{% for n in l %}@{{ ',' if not loop.last }}{% endfor %}",
                "{%- if 1 < n <= 2 %}@{% elif s in ['x'] %}x{% else -%}\n@{% endif %}",
                "{% set t %}@{% endset %}{{ t | trim | upper }}",
                "{% macro m(n) %}@{% endmacro %}{{ m(2) }}",
                "{% filter lower %}@{% endfilter %}",
            ]
        ),
        st.lists(inner, max_size=3),
    ),
    max_leaves=6,
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(_PIECES)
def test_with_every_value_given_it_writes_what_jinja_writes(tmp_path_factory, text):
    names = {"n": 2, "l": [1, 2], "s": "text"}
    (arm,) = render(tmp_path_factory.getbasetemp(), text, **names).arms
    assert arm.sql == jinja2.Template(text, keep_trailing_newline=True).render(names)
    assert len(arm.lines) == arm.sql.count("\n") + 1
