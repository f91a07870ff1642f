"""The card's image unit (DVPP), on Pillow."""
