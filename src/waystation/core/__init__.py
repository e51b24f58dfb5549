"""One broker: queues, topics, transactions, policies, access rules and advisories."""
