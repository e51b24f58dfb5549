"""The dialect that two Waystation brokers speak."""
