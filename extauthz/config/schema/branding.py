"""The operator's name, logo and colour, which every page shows."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from extauthz.config.schema.fields import Model, Text, matching
from extauthz.policy.http import hosts

# Every refusal page carries an inline logo with it.
_LOGO_CHARACTERS = 16_384
_INLINE_IMAGE = re.compile(r"data:image/(png|jpeg|gif|webp|svg\+xml);base64,[A-Za-z0-9+/]+={0,2}")
# The address goes into a content security policy, where a space, comma or semicolon is a separator.
_IMAGE_URL = re.compile(
    r"https?://[A-Za-z0-9.-]+(:[0-9]{1,5})?(/[A-Za-z0-9._~%@+=-]+)+(\?[\w.~%=&-]*)?", re.A
)


def _check_logo(value: str) -> str:
    if len(value) > _LOGO_CHARACTERS:
        raise ValueError(
            f"is longer than the limit of {_LOGO_CHARACTERS} characters; give an https:// address"
        )
    if not (_INLINE_IMAGE.fullmatch(value) or (_IMAGE_URL.fullmatch(value) and hosts.is_secure_url(value))):
        raise ValueError("is not an image; write https://host/path/logo.png, or data:image/png;base64,…")
    return value


def _not_a_comment(value: object) -> object:
    if value is None:
        raise ValueError('is empty; in YAML a # begins a comment, so quote the colour, as in "#2151c5"')
    return value


Logo = Annotated[str, AfterValidator(_check_logo)]
Color = Annotated[
    str, matching("#[0-9A-Fa-f]{6}", 'a colour; write it as "#2151c5"'), BeforeValidator(_not_a_comment)
]


class Branding(Model):
    name: Annotated[Text, Field(max_length=100)] | None = None
    logo: Logo | None = None
    """An https:// address, or a data: URL."""
    dark_logo: Logo | None = None
    """Replaces the logo on dark pages."""
    color: Color = "#2151c5"
