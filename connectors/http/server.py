"""uvicorn on a thread of its own, with limits that keep clients from starving the learner."""

import asyncio
import errno
import ipaddress
import logging
import socket
import threading
from typing import Self

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from streamlin.connectors.http.access import Access
from streamlin.connectors.http.app import Subject, make_app
from streamlin.connectors.http.settings import ServerSettings
from streamlin.connectors.stream import RunError

MAX_CONNECTIONS = 256
MAX_HEAD_BYTES = 64 * 1024
EXCHANGE_SECONDS = 30.0
CLOSING_SECONDS = 2

log = logging.getLogger(__name__)


class Server:
    """Listens from the moment it is made."""

    def __init__(self, settings: ServerSettings, subject: Subject) -> None:
        listener = _bind(settings)
        host, port = listener.getsockname()[:2]
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        loopback = ipaddress.ip_address(host).is_loopback
        if not loopback and settings.token is None:
            log.warning("/predict and the status page are off: beyond loopback they need a token")
        access = Access(settings.token, loopback, settings.address()[0])
        config = uvicorn.Config(
            make_app(subject, access, settings.max_body),
            http=_Connection,
            ws="none",
            loop="asyncio",
            lifespan="off",
            log_config=None,
            log_level=logging.ERROR,  # or any client could fill the log
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=MAX_CONNECTIONS,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(
            target=self._server.run, args=([listener],), name="http", daemon=True
        )
        self._thread.start()

    def close(self) -> None:
        """Stop listening, and give the requests under way a moment to finish."""
        self._server.should_exit = True
        self._thread.join(CLOSING_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _bind(settings: ServerSettings) -> socket.socket:
    host, port = settings.address()
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        cause = "the port is in use" if error.errno == errno.EADDRINUSE else error.strerror
        raise RunError(
            f"cannot listen on {settings.listen}: {cause}; choose another address with --listen"
        ) from None
    # Connections inherit this; without it a reply's body waits for its headers' acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _Connection(HttpToolsProtocol):
    """Adds the limits that uvicorn lacks. Checkpoints need the descriptors that clients hold."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._head_bytes: int | None = 0  # None inside a body
        self._waiting_since = self.loop.time()
        self._watchdog = self.loop.call_later(EXCHANGE_SECONDS, self._check_progress)
        if len(self.connections) > MAX_CONNECTIONS:
            # The slowest gives way, so that probes and scrapes always get in.
            peers = (peer for peer in self.connections if isinstance(peer, _Connection))
            slowest = min(peers, key=lambda peer: peer._waiting_since)
            self.connections.discard(slowest)
            slowest.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._watchdog.cancel()
        super().connection_lost(exc)

    def _check_progress(self) -> None:
        deadline = self._waiting_since + EXCHANGE_SECONDS
        if self.loop.time() < deadline:
            self._watchdog = self.loop.call_at(deadline, self._check_progress)
        else:
            self.transport.abort()

    def data_received(self, data: bytes) -> None:
        if self._head_bytes is not None:
            self._head_bytes += len(data)
        super().data_received(data)
        if (self._head_bytes or 0) > MAX_HEAD_BYTES:
            self.send_400_response("The request's headers are too large.")

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._waiting_since = self.loop.time()
        super().on_response_complete()
