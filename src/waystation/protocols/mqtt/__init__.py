"""MQTT, mapped onto JMS topics as ActiveMQ maps it."""
