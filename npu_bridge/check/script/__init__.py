"""What runs inside a checked script's process: it cuts loops short and watches steps."""
