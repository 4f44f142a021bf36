"""Shopify's own schema, to check documents and the sandbox against."""

import gzip
from functools import cache
from pathlib import Path

import graphql


@cache
def shopify_schema() -> graphql.GraphQLSchema:
    sdl = gzip.decompress((Path(__file__).parent / "data/shopify-admin-2026-10.graphql.gz").read_bytes())
    # graphql-core would reject six fields that are deprecated while their interface's field is not.
    return graphql.build_schema(sdl.decode(), assume_valid=True, no_location=True)
