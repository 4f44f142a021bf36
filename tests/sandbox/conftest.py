import aiohttp
import pytest


@pytest.fixture
async def http():
    async with aiohttp.ClientSession() as session:
        yield session


@pytest.fixture
def post(http):
    """Send a GraphQL document to a shop, and give the HTTP response."""

    async def post(shop, query, variables=None, *, version="2026-10", headers=None):
        response = await http.post(
            f"{shop.url}/admin/api/{version}/graphql.json",
            json={"query": query, "variables": variables},
            headers={"X-Shopify-Access-Token": shop.access_token} | (headers or {}),
        )
        await response.read()
        return response

    return post


@pytest.fixture
def ask(post):
    async def ask(shop, query, **variables):
        response = await post(shop, query, variables)
        assert response.status == 200
        return await response.json()

    return ask


@pytest.fixture
def walk(ask):
    """The numeric ids of a whole listing, in order."""

    async def walk(shop, stream="customers", *, query=None, sort="ID", reverse=False, first=50):
        document = f"""query($q: String, $after: String, $reverse: Boolean) {{
            {stream}(first: {first}, query: $q, after: $after, sortKey: {sort}, reverse: $reverse) {{
                nodes {{ legacyResourceId }} pageInfo {{ hasNextPage endCursor }} }} }}"""
        ids, after = [], None
        while True:
            page = (await ask(shop, document, q=query, after=after, reverse=reverse))["data"][stream]
            ids += [int(node["legacyResourceId"]) for node in page["nodes"]]
            if not page["pageInfo"]["hasNextPage"]:
                return ids
            after = page["pageInfo"]["endCursor"]

    return walk


@pytest.fixture
def count(ask):
    async def count(shop, stream="customers", *, query=None):
        answer = await ask(
            shop, f"query($q: String) {{ n: {stream}Count(query: $q, limit: null) {{ count }} }}", q=query
        )
        return answer["data"]["n"]["count"]

    return count
