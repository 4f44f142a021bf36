"""Simulated Shopify and Brevo, for the demo, tests and benchmarks."""
