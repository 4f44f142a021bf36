"""The monitor: pauses what keeps failing, treats silence as a finding, and tells people."""
