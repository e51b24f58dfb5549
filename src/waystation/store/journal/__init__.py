"""The journal: a store in a directory that brokers may share. `docs/journal.md` has its format and its reasoning."""
