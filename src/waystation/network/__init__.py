"""Networks of brokers: routes, windows and the handover, in the native dialect and in ActiveMQ's."""
