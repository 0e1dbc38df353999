"""Managed transactions on a server, with its faults put in plain words."""

import atexit
import logging
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from neo4j import Driver, GraphDatabase, ManagedTransaction, Session, exceptions

from kg.errors import UnavailableError
from kg.neo4j.server import Neo4jServer

_CONNECT_SECONDS = 10
_READ_RETRY_SECONDS = 2
_WRITE_RETRY_SECONDS = 30

# Without a handler, each retry would be printed.
logging.getLogger("neo4j").addHandler(logging.NullHandler())


@cache
def _driver(server: Neo4jServer) -> Driver:
    driver = GraphDatabase.driver(
        server.uri,
        auth=(server.username, server.password) if server.password else None,
        connection_timeout=_CONNECT_SECONDS,
        connection_acquisition_timeout=_CONNECT_SECONDS,
        notifications_min_severity="OFF",
        telemetry_disabled=True,
    )
    try:
        # This is not retried, so a wrong address fails at once.
        driver.verify_connectivity()
    except BaseException:
        driver.close()
        raise
    atexit.register(driver.close)
    return driver


class Connection:
    def __init__(self, server: Neo4jServer) -> None:
        self.place = server.place
        self._server = server

    def read[T](self, work: Callable[[ManagedTransaction], T]) -> T:
        with self.session(max_transaction_retry_time=_READ_RETRY_SECONDS) as session:
            return session.execute_read(work)

    def write[T](self, work: Callable[[ManagedTransaction], T]) -> T:
        with self.session(max_transaction_retry_time=_WRITE_RETRY_SECONDS) as session:
            return session.execute_write(work)

    @contextmanager
    def session(self, **options: Any) -> Iterator[Session]:
        try:
            driver = _driver(self._server)
            # Bookmarks make each member of a cluster catch up with what this process has seen.
            bookmarks = driver.execute_query_bookmark_manager
            with driver.session(
                database=self._server.database, bookmark_manager=bookmarks, **options
            ) as session:
                yield session
        except (exceptions.Neo4jError, exceptions.DriverError, OSError, ValueError) as error:
            raise UnavailableError(f"{self.place} {_explained(error)}") from error


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    if error:
        yield error
        inner = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
        for each in (*inner, error.__cause__ or error.__context__):
            yield from _causes(each)


def _explained(error: Exception) -> str:
    for each in _causes(error):
        if isinstance(each, ssl.SSLCertVerificationError):
            return (
                f"has a certificate that is not trusted ({each.verify_message.rstrip('.')}). Check "
                "the host's name, and name its issuer's certificate in SSL_CERT_FILE. For a "
                "self-signed one, +ssc in place of +s in NEO4J_URI skips the check."
            )
    if not isinstance(error, exceptions.Neo4jError):
        return (
            "cannot be reached. Start the server and check NEO4J_URI (its Bolt port, and +s only "
            "for TLS), or unset NEO4J_URI to use the embedded graph."
        )
    code = error.code or ""
    if code.endswith(("Unauthorized", "AuthenticationRateLimit")):
        return "refused the login. Check NEO4J_USERNAME and NEO4J_PASSWORD."
    if code.endswith("DatabaseNotFound"):
        return "has no such database. Check NEO4J_DATABASE."
    cause = (error.message or code).splitlines()[0].rstrip(".")
    return f"failed: {cause}. Check the server's log and this user's rights, then try again."
