"""Everything that talks to Redis. The only importer of redis."""
