"""From a function to one whose `if`s, loops and calls are calls. Nothing is decided here."""
