"""Values arrive whole, and only a clear yes is consent."""

from datetime import UTC, date, datetime
from decimal import Decimal

import msgspec

from waybill.crypto import canonical
from waybill_connectors import EMAIL, Scan
from waybill_connectors.kit import walk

DEEP = "[" * 2000 + "]" * 2000
VALUES = {
    "9223372036854775807": 2**63 - 1,
    "12345678901234567890.12345678901234567890": Decimal("12345678901234567890.12345678901234567890"),
    "100000::numeric": Decimal("100000"),
    "19.9::numeric(6, 2)": Decimal("19.90"),
    "'NaN'::numeric": Decimal("NaN"),
    "0.1::float4": 0.1,
    "0.1::float8 + 0.2::float8": 0.30000000000000004,
    "'-Infinity'::float8": "-Infinity",
    "timestamptz '2025-03-01 12:00:00.000001+05:30'": datetime(2025, 3, 1, 6, 30, 0, 1, UTC),
    "timestamp '2025-03-01 12:00'": datetime(2025, 3, 1, 12, tzinfo=UTC),
    "timestamptz 'infinity'": "infinity",
    "date '2025-03-01'": date(2025, 3, 1),
    "date '0044-03-15 BC'": "0044-03-15 BC",
    "time '24:00'": "24:00:00",
    "timetz '12:00:00.5+02'": "12:00:00.5+02",
    "interval '1 year 2 months 3 days 0.000001 seconds'": "P1Y2M3DT0.000001S",
    r"'\x00ff'::bytea": "AP8=",
    "'Zoë 🎉'": "Zoë 🎉",
    "'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'::uuid": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
    "ARRAY[[1.10, null], [3, 4]]": [[Decimal("1.10"), None], [Decimal(3), Decimal(4)]],
    "ARRAY['a,b', 'NULL', null]": ["a,b", "NULL", None],
    "ARRAY[true, false]": [True, False],
    "'{}'::int[]": [],
    "ARRAY[date '2025-03-01']": [date(2025, 3, 1)],
    "ARRAY['[1]'::jsonb]": [[1]],
    """'{"a": [1, 1.5, null], "b": 0.12345678901234567890123}'::jsonb""": {
        "a": [1, 1.5, None],
        "b": Decimal("0.12345678901234567890123"),
    },
    "'[123456789012345678901234567890, 1e999]'::json": [
        Decimal("123456789012345678901234567890"),
        Decimal("1e999"),
    ],
    f"'{DEEP}'::jsonb": DEEP,
    r"""'"\ud800"'::json""": r'"\ud800"',
    "'calm'::mood": "calm",
    "ARRAY['calm'::mood]": ["calm"],
    "2.50::price": Decimal("2.50"),
    "ROW(1, 'a b')::pair": '(1,"a b")',
    "int4range(1, 5)": "[1,5)",
    "null::jsonb": None,
}


async def test_values_arrive_whole_whatever_the_database_formats_by_default(rows, database):
    defaults = {"DateStyle": "German", "TimeZone": "Asia/Tokyo", "IntervalStyle": "sql_standard"}
    defaults |= {"extra_float_digits": "-5", "bytea_output": "escape"}
    await database.execute(
        "CREATE TYPE mood AS ENUM ('calm'); CREATE DOMAIN price AS numeric; "
        "CREATE TYPE pair AS (a int, b text);"
        + "".join(f"ALTER DATABASE {database.name} SET {key} = '{text}';" for key, text in defaults.items())
    )
    columns = ", ".join(f"{sql} AS c{n}" for n, sql in enumerate(VALUES))
    (record,) = await walk(rows(query=f"SELECT 1 AS id, current_date AS updated_at, {columns}"), Scan())
    for n, (sql, value) in enumerate(VALUES.items()):
        assert repr(record.fields[f"c{n}"]) == repr(value), sql
    stored = msgspec.msgpack.decode(msgspec.msgpack.encode(record.fields))
    assert canonical(stored) == canonical(record.fields)


async def consent(rows, values, **options):
    query = f"""SELECT id, now() AS updated_at, ' Ada@Example.com' AS email, said
        FROM unnest(ARRAY[{values}]) WITH ORDINALITY AS answers (said, id)"""
    source = rows(query=query, **options)
    records = await walk(source, Scan(by_id=True))
    assert {record.address for record in records} == {"ada@example.com"}
    signs = "".join("+" * (each.given == EMAIL) + "-" * (each.withdrawn == EMAIL) or "?" for each in records)
    return signs, " ".join(finding.message for finding in await source.check())


async def test_only_a_clear_yes_is_consent_and_only_a_clear_no_withdraws_it(rows):
    assert (await consent(rows, "true, false, null", consent="said"))[0] == "+-?"
    assert (await consent(rows, "1, 0, 2, -1", consent="said"))[0] == "+-??"
    words = "' Subscribed', 'YES', 'unsubscribed', 'no', 'pending', 'not_subscribed', '', null"
    signs, findings = await consent(rows, words, consent="said")
    assert signs == "++--????"
    assert "3 rows have a consent value that is neither" in findings


async def test_without_a_consent_column_nobody_has_consent(rows):
    signs, findings = await consent(rows, "true, false")
    assert signs == "??"
    assert "nobody has consent" in findings
