"""Tests in real Chromium. As a package, they close the browser when the last has run."""
