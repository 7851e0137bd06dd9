"""Make the TLS key and certificate of one build."""

import datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from distributed import Security

_CLOCK_SLACK = datetime.timedelta(days=2)
_VALID_FOR = datetime.timedelta(days=365)


def temporary_security() -> Security:
    """Return a self-signed pair for every role.

    The certificate of `Security.temporary` is valid only from now on, so a node whose clock is behind would refuse it.
    """
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "tensormill")])
    unsigned = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), now - _CLOCK_SLACK, now + _VALID_FOR
    )
    pem = serialization.Encoding.PEM
    certificate = unsigned.sign(key, hashes.SHA256()).public_bytes(pem).decode()
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()).decode()
    pairs: dict[str, str] = {}
    for role in ("client", "scheduler", "worker"):
        pairs |= {f"tls_{role}_cert": certificate, f"tls_{role}_key": secret}
    return Security(require_encryption=True, tls_ca_file=certificate, **pairs)
