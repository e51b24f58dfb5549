"""What an operator does to the broker. Each action raises RefusedError if it cannot be done, and then loses nothing."""
