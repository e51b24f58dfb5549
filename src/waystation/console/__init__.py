"""The HTTP listener: web pages, Jolokia and metrics."""
