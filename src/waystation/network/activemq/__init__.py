"""The dialect of ActiveMQ's own bridges."""
