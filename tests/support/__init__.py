"""Drives brokers from outside, as their users do: a configuration file, a process and a real client."""
