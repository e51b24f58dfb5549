"""The AMQP 1.0 codec: values, frames, performatives and the sections of a message."""
