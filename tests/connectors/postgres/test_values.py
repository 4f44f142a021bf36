"""Values arrive whole."""

from datetime import UTC, date, datetime
from decimal import Decimal

import msgspec
import pytest

from waybill.crypto import canonical
from waybill_connectors import Scan
from waybill_connectors.kit import walk

DEEP = "[" * 2000 + "]" * 2000
VALUES = {
    "9223372036854775807": 2**63 - 1,
    "12345678901234567890.12345678901234567890": Decimal("12345678901234567890.12345678901234567890"),
    "100000::numeric": Decimal("100000"),
    "19.9::numeric(6, 2)": Decimal("19.90"),
    "1234.5::money": Decimal("1234.50"),
    "ARRAY[(-0.07)::money, null]": [Decimal("-0.07"), None],
    "5::money::wage": Decimal("5.00"),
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
        "CREATE TYPE pair AS (a int, b text); CREATE DOMAIN wage AS money;"
        + "".join(f"ALTER DATABASE {database.name} SET {key} = '{text}';" for key, text in defaults.items())
    )
    columns = ", ".join(f"{sql} AS c{n}" for n, sql in enumerate(VALUES))
    (record,) = await walk(rows(query=f"SELECT 1 AS id, current_date AS updated_at, {columns}"), Scan())
    for n, (sql, value) in enumerate(VALUES.items()):
        assert repr(record.fields[f"c{n}"]) == repr(value), sql
    stored = msgspec.msgpack.decode(msgspec.msgpack.encode(record.fields))
    assert canonical(stored) == canonical(record.fields)


@pytest.mark.parametrize("form", ["{}", "ARRAY[{}]", "to_jsonb({} + 1e-40)"])
async def test_a_decimal_is_a_number_that_is_written_with_every_digit(rows, form):
    number = "round(digits * ('1e-' || scale)::numeric, scale)"
    source = rows(
        query=f"""SELECT row_number() OVER () AS id, now() AS updated_at, {form.format(number)} AS number
            FROM generate_series(0, 20) AS scale, unnest(ARRAY[0, 1, -12, 1e20]) AS digits""",
        page_size=100,
    )
    texts = rows(
        query=f"SELECT id, updated_at, number::text FROM ({source.options.query}) AS q", page_size=100
    )
    pairs = [*zip(await walk(source, Scan(by_id=True)), await walk(texts, Scan(by_id=True)), strict=True)]
    assert len(pairs) == 84
    for record, written in pairs:
        value, text = record.fields["number"], written.fields["number"].strip("{}")
        value = value[0] if isinstance(value, list) else value
        if isinstance(value, float):  # JSON's own number, where that loses nothing
            assert Decimal(repr(value)) == Decimal(text)
            continue
        assert isinstance(value, Decimal)
        assert (value, str(value), f"{value}") == (Decimal(text), text, text)
        # An ordinary Decimal encodes as this text too, so no fingerprint changes.
        for encode in (canonical, msgspec.json.encode, msgspec.msgpack.encode):
            assert encode(value) == encode(text)


async def test_the_zone_is_the_stated_one_and_times_stay_in_utc(rows):
    query = "SELECT 1 AS id, now() AS updated_at, timestamp '1980-06-02 00:00' AS born"
    berlin = rows(query=query, timezone="Europe/Berlin")
    assert (await berlin.zone(), await rows(query=query).zone()) == ("Europe/Berlin", "UTC")
    assert canonical((await berlin.fetch(["1"]))[0].fields["born"]) == b'"1980-06-01T22:00:00Z"'


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/Dublin", "Australia/Lord_Howe"])
async def test_a_time_around_a_change_of_the_clocks_is_the_instant_that_the_server_makes_of_it(rows, zone):
    query = """SELECT row_number() OVER () AS id, now() AS updated_at, local, local::timestamptz AS instant
        FROM generate_series(timestamp '2025-01-05', '2025-12-31', '7 days') AS sunday,
        generate_series(sunday + '1:15', sunday + '2:45', '30 minutes') AS local"""
    records = await rows(query=query, timezone=zone).fetch([str(n) for n in range(1, 209)])
    assert len(records) == 208
    assert [one.fields["local"] for one in records] == [one.fields["instant"] for one in records]
