"""Waystation: a message broker for networks of brokers, and its Python client."""
