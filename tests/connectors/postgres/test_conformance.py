"""The `rows` stream passes the kit with each type of key and of cursor."""

from contextlib import asynccontextmanager

import pytest

from waybill_connectors.kit import SOURCE_CHECKS, SourceCase

# Most rows tie, some within a second, and more than a page of them have no time at all.
WHEN = """CASE WHEN n % 4 > 0 THEN
    timestamptz '2025-01-01Z' + n % 3 * interval '1 day' + n % 2 * interval '1 microsecond' END"""
SHAPES = {
    "integer": ("(n - 9) * 1000000000000", "timestamptz", {"table": "public.people"}),
    "uuid": ("md5(n::text)::uuid", "timestamp", {"table": "people", "timezone": "Pacific/Auckland"}),
    "text": (
        "(chr(200 - n * 7) || ' \"' || n)::varchar",
        "date",
        {"query": "SELECT * FROM people", "timezone": "America/Lima"},
    ),
}


@pytest.mark.parametrize("check", SOURCE_CHECKS)
@pytest.mark.parametrize("shape", SHAPES)
async def test_rows_conform(postgres, database, shape, check):
    key, cursor_type, options = SHAPES[shape]
    zone = f"SET TimeZone = '{options.get('timezone', 'UTC')}';"
    await database.execute(f"""{zone} CREATE TABLE people AS
        SELECT {key} AS id, ({WHEN})::{cursor_type} AS at, n || '@Example.com' AS email, n % 2 AS agreed
        FROM generate_series(1, 20) AS n""")

    async def touch(id):
        async with database.session() as session:
            await session.execute(zone)
            await session.execute("UPDATE people SET at = now() WHERE id::text = $1", id)

    @asynccontextmanager
    async def outage():
        await postgres.execute(f"ALTER DATABASE {database.name} ALLOW_CONNECTIONS false")
        yield
        await postgres.execute(f"ALTER DATABASE {database.name} ALLOW_CONNECTIONS true")

    case = SourceCase(
        connector="postgres",
        stream="rows",
        settings=database.connection,
        options={"key": "id", "cursor": "at", "consent": "agreed", "page_size": 4} | options,
        ids=[id for (id,) in await database.fetch("SELECT id::text FROM people")],
        touch=touch,
        outage=outage,
    )
    await check(case)
