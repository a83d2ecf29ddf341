"""XMP marking and C2PA signing, through the library, HTTP and the CLI."""

import io
import json
from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree

import c2pa
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from extswap import ExtSwap, ExtswapError
from support.images import open_bytes

IPTC = "http://cv.iptc.org/newscodes/digitalsourcetype/"


GENERATED = IPTC + "trainedAlgorithmicMedia"


EDITED = IPTC + "compositeWithTrainedAlgorithmicMedia"


PEM = serialization.Encoding.PEM


def read_source_type(data):
    description = ElementTree.fromstring(open_bytes(data).info["xmp"]).find(".//{*}Description")
    return description.get("{http://iptc.org/std/Iptc4xmpExt/2008-02-29/}DigitalSourceType")


@pytest.fixture
def credentials(tmp_path):
    authority, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        issuer_name=x509.Name.from_rfc4514_string("CN=Test authority,O=Test"),
        subject_name=x509.Name.from_rfc4514_string("CN=Test signer,O=Test"),
        public_key=key.public_key(),
        serial_number=1,
        not_valid_before=now - timedelta(days=1),
        not_valid_after=now + timedelta(days=1),
    )
    for extension in [
        x509.BasicConstraints(ca=False, path_length=None),
        x509.KeyUsage(True, *[False] * 8),
        x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.EMAIL_PROTECTION]),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.public_key()),
    ]:
        builder = builder.add_extension(extension, critical=False)
    (tmp_path / "chain").write_bytes(builder.sign(authority, hashes.SHA256()).public_bytes(PEM))
    pkcs8 = serialization.PrivateFormat.PKCS8
    (tmp_path / "key").write_bytes(key.private_bytes(PEM, pkcs8, serialization.NoEncryption()))
    return {"c2pa_certificate": tmp_path / "chain", "c2pa_key": tmp_path / "key"}


@pytest.mark.parametrize("format", ["jpeg", "png", "webp"])
def test_output_has_xmp_source_type(interface, source, target, format):
    assert read_source_type(interface.generate(format=format)) == GENERATED
    assert read_source_type(interface.swap(source, target, format=format)) == EDITED
    assert (
        read_source_type(interface.swap(source, target, format=format, output="aligned")) == EDITED
    )


def test_certificate_adds_valid_c2pa_manifest(configure_interface, credentials, source, target):
    interface = configure_interface(**credentials)
    for format in ["jpeg", "png", "webp"]:
        outputs = {
            GENERATED: interface.generate(format=format),
            EDITED: interface.swap(source, target, format=format),
        }
        for source_type, data in outputs.items():
            with c2pa.Reader(f"image/{format}", io.BytesIO(data)) as reader:
                store = json.loads(reader.json())
            (assertion,) = store["manifests"][store["active_manifest"]]["assertions"]
            assert store["validation_state"] == "Valid"
            assert (
                assertion["data"]["actions"][0]["digitalSourceType"]
                == read_source_type(data)
                == source_type
            )


def test_invalid_certificate_fails_request(credentials):
    credentials["c2pa_certificate"].write_text("not a certificate")
    with pytest.raises(ExtswapError, match="EXTSWAP_C2PA"):
        ExtSwap(**credentials).generate()
