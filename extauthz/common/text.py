"""Values as text for people and scripts."""

from datetime import UTC, datetime


def printable(value: object) -> str:
    """Spells out control characters. Names come from providers, and must not steer a terminal."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def rfc3339(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"
