"""Reads `activemq.xml` and ActiveMQ's URIs into typed settings."""
