"""A shop behind the Shopify Admin GraphQL API."""
