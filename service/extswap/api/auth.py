"""API key authentication, and the addresses that may be served without it."""

import hashlib
import hmac
import ipaddress

from starlette.datastructures import Headers

from extswap.errors import BadSetting, Unauthorized
from extswap.settings import Settings

ANONYMOUS_OWNER = "anyone"  # stored with jobs when no API keys are configured


def check_bind_address(settings: Settings) -> None:
    """Reject a non-loopback `host` unless API keys or a gateway protect it."""
    try:
        is_loopback = ipaddress.ip_address(settings.host).is_loopback
    except ValueError:
        is_loopback = settings.host == "localhost"
    if not (is_loopback or settings.api_keys or settings.behind_gateway):
        raise BadSetting(
            f"API keys are required to listen on the non-loopback host {settings.host!r}. If a "
            "gateway authenticates requests, set EXTSWAP_BEHIND_GATEWAY=true instead.",
            "EXTSWAP_API_KEYS",
        )


class ApiKeyAuthenticator:
    def __init__(self, settings: Settings):
        keys = (key.get_secret_value().encode() for key in settings.api_keys)
        self._key_digests = [hashlib.sha256(key).digest() for key in keys]

    def authenticate_request(self, headers: Headers) -> str:
        """Return an owner id that does not reveal the key, or raise `Unauthorized`."""
        if not self._key_digests:
            return ANONYMOUS_OWNER
        scheme, _, token = headers.get("authorization", "").partition(" ")
        key = token.strip() if scheme.lower() == "bearer" else headers.get("x-api-key", "")
        # Constant time: digests have equal length, and `sum` compares all of them.
        digest = hashlib.sha256(key.encode("latin-1")).digest()
        if not sum(hmac.compare_digest(digest, expected) for expected in self._key_digests):
            raise Unauthorized("Missing or invalid API key. Send 'Authorization: Bearer <key>'.")
        return digest.hex()[:32]
