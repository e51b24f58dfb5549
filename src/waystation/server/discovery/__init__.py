"""Announces listeners and finds peers, by multicast or zeroconf."""
