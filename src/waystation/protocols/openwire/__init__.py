"""Serves OpenWire clients."""
