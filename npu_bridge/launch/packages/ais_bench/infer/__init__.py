"""``ais_bench.infer``, the runner's Python API."""
