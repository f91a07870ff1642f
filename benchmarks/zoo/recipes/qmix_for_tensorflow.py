SKIPPED = "its workers talk over ZeroMQ sockets, and it needs the game StarCraft II"
