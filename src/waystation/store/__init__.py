"""Where persistent messages are kept: memory, the journal or PostgreSQL."""
