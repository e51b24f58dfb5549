"""AMQP 1.0 clients: connections, sessions and links, and the mapping onto JMS messages."""
