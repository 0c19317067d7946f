"""Running Python once on symbols, and knowing when what it recorded no longer holds."""
