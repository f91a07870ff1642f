SKIPPED = "its workers talk over ZeroMQ sockets"
