"""The session that really runs a plan, and the way into and out of it."""
