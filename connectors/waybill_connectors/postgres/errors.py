"""Names the driver's errors. A server's message can quote a row, so only its code is passed on."""

import ssl

import asyncpg

from waybill.failures import Failure, RunError

DRIVER_ERRORS = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)

# Beginnings of SQLSTATE codes: lost connections, conflicts, scarce resources, locks, shutdowns, disks.
_PASSING = ("08", "40", "53", "55P03", "57", "58")
_KNOWN = {
    "28P01": (Failure.CONNECTION_UNAUTHORIZED, "PostgreSQL refused the user or the password"),
    "28000": (Failure.CONNECTION_UNAUTHORIZED, "PostgreSQL does not admit this user; check pg_hba.conf"),
    "42501": (Failure.CONNECTION_UNAUTHORIZED, "the user lacks CONNECT, USAGE or SELECT on what is read"),
    "3D000": (Failure.NODE_FAILED, "connect: PostgreSQL has no database of that name"),
    "25006": (Failure.NODE_FAILED, "read: the query tries to write, and a source is never written to"),
    "57014": (
        Failure.PROVIDER_UNAVAILABLE,
        "PostgreSQL cancelled a statement; index the cursor and the key, or raise timeout_seconds",
    ),
}


def unusable(why: str) -> RunError:
    return RunError(Failure.NODE_FAILED, f"read: {why}")


def explain(error: BaseException) -> RunError:
    name = type(error).__name__
    if isinstance(error, asyncpg.PostgresError):
        code = str(error.sqlstate)[:5]
        if code in _KNOWN:
            return RunError(*_KNOWN[code])
        said = f"PostgreSQL answered with SQLSTATE {code} ({name})"
        if code.startswith(_PASSING):
            return RunError(Failure.PROVIDER_UNAVAILABLE, said)
        return unusable(f"{said}; the server's log has the message")
    if isinstance(error, ssl.SSLCertVerificationError):
        why = f"the server's certificate was not accepted ({error.verify_message.rstrip('.')})"
        return RunError(Failure.NODE_FAILED, f"connect: {why}; check host and ca_certificate")
    if "rejected SSL upgrade" in str(error):
        why = "the server offers no TLS; switch it on there, or set sslmode: disable"
        return RunError(Failure.NODE_FAILED, f"connect: {why}")
    if isinstance(error, asyncpg.UnsupportedClientFeatureError):
        return unusable("a column has a type that cannot be read; cast it to text in a query")
    return RunError(Failure.PROVIDER_UNAVAILABLE, f"PostgreSQL gave no answer ({name})")
