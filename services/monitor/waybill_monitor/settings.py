"""The settings that only the monitor reads."""

from pydantic_settings import BaseSettings, SettingsConfigDict

from waybill.clock import HOUR, MINUTE, SECOND, Duration


class MonitorSettings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="WAYBILL_", extra="ignore", env_ignore_empty=True, use_attribute_docstrings=True
    )

    alert_delay: Duration = 10 * SECOND
    """How long a message waits for more alerts with the same cause."""
    alert_window: Duration = 30 * MINUTE
    """An alert that comes this soon after another with the same cause sends no message of its own."""
    stalled_after: Duration = HOUR
    """How long an open run may make no progress before it raises an alert."""
