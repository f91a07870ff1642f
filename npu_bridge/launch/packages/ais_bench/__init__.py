"""``ais_bench``, the vendor's runner of converted models. Its command is `npu_bridge.cli`'s."""
