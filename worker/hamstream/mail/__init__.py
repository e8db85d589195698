"""Records, MIME and tokens. No I/O."""
