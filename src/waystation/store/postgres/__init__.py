"""The store for brokers that share no disk: PostgreSQL, with a lease, and an epoch checked in every commit."""
