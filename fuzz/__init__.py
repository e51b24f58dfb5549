"""Feeds damaged input to the parsers, and fails on anything but a clean refusal. See `python -m fuzz --help`."""
