"""`waystation demo`: the deployments in examples/, as real processes on free loopback ports."""
