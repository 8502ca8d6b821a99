"""Which templates may be stopped when p.d.t loses `kg` or `s.n`."""

import pytest

from tests.check.support import catalog, run_check, states

BEFORE = {"id": "INT64", "kg": "INT64", "s": "STRUCT<a INT64, n INT64>"}
AFTER = {"id": "INT64", "s": "STRUCT<a INT64>"}
GENERATED = "SELECT {} FROM {{{{ t }}}} {{% raw %}}{{% if a %}}LIMIT 1{{% endif %}}{{% endraw %}}"


@pytest.mark.parametrize(
    ("sql", "status"),
    [
        ("SELECT id, kg FROM {{ t }}", 3),
        ("SELECT s.n FROM {{ t }}", 3),
        ("SELECT {{ total('kg') }} FROM {{ t }}", 3),
        ("SELECT depot FROM {{ metrics.query(by={'n': 's.n'}) }}", 3),
        ("SELECT {{ total('id', kg=1) }} FROM {{ t }}", 0),
        ("SELECT 1 FROM {{ query('kg', where='depot = 1 AND DATE(sent) > @day') }}", 0),
        ("SELECT 1 FROM {{ query('kg', where='depot = 1 AND id > 0') }}", 3),
        ("SELECT 1 FROM {{ query('kg', where='x.id = 1 AND LOWER(x.s.n) > TRIM(x.kg)') }}", 3),
        ("SELECT 1 FROM {{ query('kg', 'id IN (SELECT a FROM d.b WHERE c = d)') }}", 3),
        ("SELECT 1 FROM {{ query('kg', 'my-platform', 'weekly-report') }}", 3),
        ("SELECT 1 FROM {{ a }}, {{ query('kg', where='depot = 1 AND sent > 0') }}", 3),
        ("SELECT {{ total('kg', where='lo = 1 AND hi = 2') }} FROM {{ t }}", 3),
        ("SELECT 1 FROM {{ query('kg', 'unit=metric') }}", 3),
        ("SELECT 1 FROM {{ query('kg', 'date_trunc(current_date, month) > id and true') }}", 3),
        ("SELECT 1 FROM {{ query('kg', '_PARTITIONTIME > @a AND _TABLE_SUFFIX > @b') }}", 3),
        ("DECLARE lo, hi INT64; SELECT 1 FROM {{ query('kg', 'id BETWEEN lo AND hi') }}", 3),
        # The table never had `depot`, so this is another.
        ("SELECT depot, kg FROM {{ t }}", 0),
        ("{{ header }} SELECT depot, kg FROM `{{ p }}.{{ d }}.{{ t }}`", 0),
        ("WITH a AS (SELECT depot, kg, {{ more }} FROM {{ t }})\nSELECT * FROM a", 0),
        ("SELECT depot FROM {{ t }}; SELECT kg FROM {{ t }}", 0),
        ("{{ header }} CREATE VIEW p.d.v AS SELECT kg FROM {{ t }} WHERE depot", 0),
        ("SELECT depot, * FROM p.{{ d }}.t", 0),
        (GENERATED.format("depot, kg"), 0),
        (GENERATED.format("kg"), 3),
        # But `depot` may be another table's, or not be asked for.
        ("SELECT depot, kg FROM {{ t }} AS t {{ joins }}", 3),
        ("SELECT depot, kg FROM {{ t }}, p.d.unknown", 3),
        ("SELECT depot, kg FROM (SELECT *, {{ more }} FROM {{ t }})", 3),
        ("WITH a AS (SELECT {{ more }}) SELECT depot, kg FROM a, {{ t }}", 3),
        ("SELECT {% if a %}depot, {% endif %}kg FROM {{ t }}", 3),
        ("SELECT kg, _TABLE_SUFFIX, _other FROM {{ t }}", 3),
        ("SELECT kg, {{ more }} FROM {{ t }} ORDER BY depot", 3),
        ("SELECT SUM(kg), id AS {{ name }} FROM {{ t }} GROUP BY depot", 3),
        ("{{ declarations }} SELECT kg FROM {{ t }} WHERE id > depot", 3),
        ("SELECT {{ truncate }}(kg, DAY) FROM {{ t }}", 3),
        ("SELECT t.kg FROM {{ source }}", 3),
        ("SELECT depot FROM `p.d.{}`; SELECT kg FROM `p.d.{}`", 3),
        ("IF @a THEN SELECT kg FROM {{ t }}; ELSE SELECT depot FROM {{ t }}; END IF", 3),
        ("ALTER TABLE {{ t }} ADD COLUMN depot INT64; UPDATE {{ t }} SET depot = kg WHERE TRUE", 3),
        ("SELECT depot, kg FROM (SELECT * FROM {{ t }} FULL UNION ALL BY NAME SELECT 1 depot)", 3),
        # The word is not that of its column.
        ("SELECT id AS kg FROM {{ kg }}.{{ t }} -- kg", 0),
        ("SELECT kg FROM (SELECT {{ a }} AS {{ b }} FROM {{ t }})", 0),
        ("SELECT n FROM {{ t }}", 0),
        ("WITH {{ a }}_{{ b }} AS (SELECT 1 AS kg) SELECT kg FROM {{ a }}_{{ b }}", 0),
        ("SELECT * EXCEPT (kg) FROM {{ t }}", 3),
        ("SELECT 1 FROM {{ t }} JOIN p.d.unknown USING (kg)", 3),
        ("CREATE TABLE p.d.copy AS SELECT * FROM {{ t }}; SELECT kg FROM p.d.copy", 3),
        ("ALTER TABLE {{ t }} RENAME COLUMN kg TO mass; SELECT id FROM {{ t }}", 3),
        ("SELECT kg FROM p.d.unknown, p.__DATASET__.t", 3),
        ("UPDATE {{ t }} SET kg = 1 WHERE TRUE", 3),
        ("INSERT {{ t }} (kg) VALUES (1)", 3),
        ("SELECT kg FROM {{ t }} WHERE )", 3),
        ("SELECT @kg AS kg FROM {{ t }} WHERE )", 0),
        ("SELECT * REPLACE (1 AS kg, 2 AS id) FROM {{ t }} WHERE )", 3),
        ("EXECUTE IMMEDIATE 'SELECT kg FROM {{ t }}'", 3),
    ],
)
def test_a_template(tmp_path, sql, status):
    files = {"catalog.json": catalog(t=BEFORE), "q.sql": sql}
    result = run_check(*states(tmp_path, files, {"catalog.json": catalog(t=AFTER)}))
    assert result.exit_code == status, result.stdout
