"""Marking output as synthetic: IPTC's source type in XMP always, and C2PA with a certificate."""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from importlib.metadata import version
from pathlib import Path

import c2pa

from extswap.errors import BadSetting

IPTC_SOURCE_TYPE_URL = "http://cv.iptc.org/newscodes/digitalsourcetype/"


class SourceType(StrEnum):
    GENERATED = IPTC_SOURCE_TYPE_URL + "trainedAlgorithmicMedia"
    EDITED = IPTC_SOURCE_TYPE_URL + "compositeWithTrainedAlgorithmicMedia"


def build_xmp_packet(source_type: SourceType) -> str:
    return (
        '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>'
        '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        '<rdf:Description rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/"'
        ' xmlns:Iptc4xmpExt="http://iptc.org/std/Iptc4xmpExt/2008-02-29/"'
        f' xmp:CreatorTool="extswap" Iptc4xmpExt:DigitalSourceType="{source_type}"/>'
        '</rdf:RDF></x:xmpmeta><?xpacket end="w"?>'
    )


@contextmanager
def _translate_signing_errors() -> Iterator[None]:
    try:
        yield
    except (c2pa.C2paError, OSError) as error:
        detail = f"Cannot sign with this certificate and EXTSWAP_C2PA_KEY: {error}"
        raise BadSetting(detail, "EXTSWAP_C2PA_CERTIFICATE") from None


class Signer:
    """Signs C2PA manifests, offline. The chain is PEM, leaf first; the key is PKCS#8 PEM."""

    def __init__(self, certificate: Path, key: Path, algorithm: str):
        self._lock = threading.Lock()  # the native signer is not documented as thread-safe
        self._claim_generator = {"name": "extswap", "version": version("extswap")}
        with _translate_signing_errors():
            self._signer = c2pa.Signer.from_info(
                c2pa.C2paSignerInfo(algorithm, certificate.read_bytes(), key.read_bytes(), None)
            )

    def sign(self, data: bytes, media_type: str, source_type: SourceType) -> bytes:
        action = {"action": "c2pa.created", "digitalSourceType": source_type.value}
        manifest = {
            "claim_generator_info": [self._claim_generator],
            "assertions": [{"label": "c2pa.actions", "data": {"actions": [action]}}],
        }
        signed = io.BytesIO()
        with self._lock, _translate_signing_errors(), c2pa.Builder(manifest) as builder:
            builder.sign(self._signer, media_type, io.BytesIO(data), signed)
        return signed.getvalue()
