"""STOMP, mapped onto JMS as ActiveMQ maps it."""
