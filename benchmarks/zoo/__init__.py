"""Do ModelZoo models, drawn at random, train unchanged? See docs/compatibility.md."""
