"""Device and host memory behind plain integers, with every access checked."""
