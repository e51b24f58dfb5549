"""Runs the shipped core, network and journal on a fake clock, network and disk. See docs/simulation.md."""
