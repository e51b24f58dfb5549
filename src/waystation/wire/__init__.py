"""Codecs: bytes in, frames out, and back."""
