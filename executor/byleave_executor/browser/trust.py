"""Has Chromium trust the certificates that other jobs do. It reads only an NSS database for that."""

import base64
import ctypes
import os
import re
from ctypes import byref, c_char_p, c_int, c_uint, c_ulong, c_void_p

_SETTINGS = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS")
_SYSTEMS_OWN = ("/usr/local/share/ca-certificates", "/etc/pki/ca-trust/source/anchors")
"""Where a company puts its authorities."""
_PUBLIC = "/usr/share/ca-certificates/mozilla"
"""Chromium has its own list of these, and adding them all would take a second."""
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----([\sA-Za-z0-9+/=]+)-----END CERTIFICATE-----")


def add_certificates(home: str) -> None:
    """A certificate that cannot be added is not trusted, and the page that needs it says so."""
    if not (certificates := _certificates()):
        return
    os.makedirs(folder := f"{home}/.pki/nssdb")
    try:
        nss, smime = ctypes.CDLL("libnss3.so"), ctypes.CDLL("libsmime3.so")
    except OSError:
        return
    nss.PK11_GetInternalKeySlot.restype = smime.CERT_DecodeCertFromPackage.restype = c_void_p
    if nss.NSS_InitReadWrite(os.fsencode(f"sql:{folder}")):
        return
    slot, trust = c_void_p(nss.PK11_GetInternalKeySlot()), (c_uint * 3)()
    nss.PK11_InitPin(slot, None, b"")
    nss.CERT_DecodeTrustString(byref(trust), b"C,,")
    for number, data in enumerate(certificates):
        if found := c_void_p(smime.CERT_DecodeCertFromPackage(c_char_p(data), c_int(len(data)))):
            nss.PK11_ImportCert(slot, found, c_ulong(0), f"authority {number}".encode(), c_int(0))
            nss.CERT_ChangeCertTrust(None, found, byref(trust))


def _certificates() -> list[bytes]:
    named = (each for name in _SETTINGS if name in os.environ for each in _read(os.environ[name]))
    wanted = {*named, *(each for folder in _SYSTEMS_OWN for each in _within(folder))}
    return sorted(wanted and wanted - _within(_PUBLIC))


def _within(top: str) -> set[bytes]:
    paths = (f"{folder}/{name}" for folder, _, names in os.walk(top) for name in names)
    return {each for path in paths for each in _read(path)}


def _read(path: str) -> list[bytes]:
    try:
        with open(path, "rb") as file:
            return [base64.b64decode(each) for each in _CERTIFICATE.findall(file.read())]
    except (OSError, ValueError):
        return []
