"""One connection state machine per protocol."""
