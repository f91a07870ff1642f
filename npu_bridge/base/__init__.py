"""What every layer needs, and what imports none of them."""
