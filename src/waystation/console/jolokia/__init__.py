"""Jolokia: ActiveMQ's MBeans over HTTP, with a fixed list of operations and no reflection."""
