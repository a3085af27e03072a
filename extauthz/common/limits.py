"""Sizes past which input is refused."""

KIB = 1024
MIB = 1024 * KIB

CONFIG_BYTES = 16 * MIB
CONFIG_NESTING = 32
TENANTS = 20_000
URL_BYTES = 8 * KIB
TOKEN_BYTES = 64 * KIB
MESSAGE_BYTES = MIB  # a check message, a form body or a provider's reply
COOKIES_PER_SESSION = 128  # or a client that keeps discarding its cookie would grow its session for ever
DOWNLOAD_SECONDS = 900  # for one export from the console
# A browser sends the same Cookie header with each of a page's requests, so the work on recent ones is kept.
REMEMBERED_COOKIE_HEADERS = 256
REMEMBERED_COOKIE_BYTES = 4 * KIB  # a longer one is worked on anew each time
