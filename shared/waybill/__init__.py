"""What every Waybill service shares: models, policy, settings, and the store and broker adapters."""
