"""Whole TPU programs: `tracing` builds them, `programs` lists them, and `system` runs what the bridge makes of them."""
