def test_a_message_leaves_the_scripts_logging_as_it_was(run_python):
    done = run_python(
        """
        import logging
        from npu_bridge import log

        own = logging.getLogger("own")
        own.addHandler(logging.StreamHandler())
        log.info("unasked for")
        log.warn("careful")
        own.warning("once")
        logging.basicConfig(format="mine %(message)s")
        log.warn("again")
        """
    )
    lines = ["WARNING:absl:npu_bridge: careful", "once", "mine npu_bridge: again"]
    assert done.stderr.splitlines() == lines
