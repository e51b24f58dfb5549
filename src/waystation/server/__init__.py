"""The event loop, the listeners and the wiring that makes a running broker."""
