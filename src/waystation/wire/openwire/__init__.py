"""OpenWire: its commands, framing and negotiation."""
