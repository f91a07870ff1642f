"""One module for each model that was drawn."""
