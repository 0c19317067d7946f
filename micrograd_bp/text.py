"""Users' labels as text that every output format can hold."""

import unicodedata


def printable(label: object) -> str:
    """Control characters, which XML forbids or a terminal obeys, become their escapes."""
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") or c in "\ufffe\uffff" else c
        for c in str(label)
    )
