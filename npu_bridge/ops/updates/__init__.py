"""The device's update rules other than AdamW, in standard ops."""
