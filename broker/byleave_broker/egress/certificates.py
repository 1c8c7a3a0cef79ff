"""The authority that vouches for inspected hosts. Its key is never written, and only cells trust it."""

import os
import re
import ssl
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from ipaddress import ip_address

import certifi
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from byleave_broker.egress.targets import Target

BUNDLE = "/run/byleave/certificates.pem"
MAX_BYTES = 4 << 20
_SYSTEM_FILES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")
_LASTS = timedelta(days=365)
_PEM = serialization.Encoding.PEM
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[\w\s+/=]+-----END CERTIFICATE-----", re.A)
_USES = (
    *("digital_signature", "content_commitment", "key_encipherment", "data_encipherment", "key_agreement"),
    *("key_cert_sign", "crl_sign", "encipher_only", "decipher_only"),
)


@cache
def _authority() -> tuple[ec.EllipticCurvePrivateKey, x509.Certificate]:
    key, name = ec.generate_private_key(ec.SECP256R1()), _name(f"Byleave {os.urandom(4).hex()}")
    return key, _draft(key, name, name, is_authority=True).sign(key, hashes.SHA256())


@lru_cache(maxsize=256)
def identity(host: str) -> bytes:
    """A certificate for this host alone, and its key."""
    (signer, authority), key = _authority(), ec.generate_private_key(ec.SECP256R1())
    spellings = [host, "127.0.0.1", "::1"] if host == "localhost" else [host]
    names = [x509.IPAddress(ip_address(s)) if Target(s, 0).address else x509.DNSName(s) for s in spellings]
    certificate = (
        _draft(key, _name(host[:64]), authority.subject, is_authority=False)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False
        )
        .sign(signer, hashes.SHA256())
    )
    private = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(_PEM) + private


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _draft(
    key: ec.EllipticCurvePrivateKey, subject: x509.Name, issuer: x509.Name, *, is_authority: bool
) -> x509.CertificateBuilder:
    now, use = datetime.now(UTC), "key_cert_sign" if is_authority else "digital_signature"
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + _LASTS)
        .add_extension(x509.BasicConstraints(is_authority, 0 if is_authority else None), critical=True)
        .add_extension(x509.KeyUsage(**{each: each == use for each in _USES}), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def trusted(paths: Iterable[str]) -> list[str]:
    """The certificates in these files, which may hold anything else too."""
    found: list[str] = []
    for path in filter(os.path.isfile, dict.fromkeys(paths)):
        with suppress(OSError), open(path, encoding="latin-1") as file:
            found += _CERTIFICATE.findall(file.read(MAX_BYTES))
    return list(dict.fromkeys(found))


def bundle(others: Iterable[str]) -> str:
    """Ours first, then the usual ones and the `others`."""
    system = (ssl.get_default_verify_paths().cafile or "", *_SYSTEM_FILES, certifi.where())
    ours = _authority()[1].public_bytes(_PEM).decode().strip()
    return "\n".join(dict.fromkeys([ours, *trusted(system), *others])) + "\n"
