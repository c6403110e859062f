"""The listening party's one port, whose connections are forwarded to its workers."""

import contextlib
import os
import socket
import threading

from veilset._errors import NetworkError

_BUFFER_BYTES = 1 << 20
_POLL_SECONDS = 0.2
_LINGER_SECONDS = 5


def _split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


class PortForwarder:
    """Copies each connection, still encrypted, to and from `target`.

    Only a worker can authenticate the peer. While no worker waits, connections are closed, and the
    peer connects again.
    """

    target: str | None = None

    def __init__(self, address: str) -> None:
        """Reserve the valid `address`, which refuses connections until `start_listening`."""
        host, port = _split_address(address)
        self._closed = threading.Event()
        self._acceptor = threading.Thread(target=self._accept_connections, daemon=True)
        self._listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
        try:
            # On Windows, this option would let another process take over the port.
            if os.name == "posix":
                self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            if self._listener.family == socket.AF_INET6:
                self._listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
            self._listener.bind((host, port))
        except OSError as error:
            self._listener.close()
            raise NetworkError(f"cannot listen on {address}: {error}") from None
        self.address = f"{address.rpartition(':')[0]}:{self._listener.getsockname()[1]}"

    def start_listening(self) -> None:
        """Open the port."""
        try:
            self._listener.listen()
        except OSError as error:
            raise NetworkError(f"cannot listen on {self.address}: {error}") from None
        self._listener.settimeout(_POLL_SECONDS)
        self._acceptor.start()

    def close(self) -> None:
        """Release the port. Open connections end when their workers close them."""
        self._closed.set()
        if self._acceptor.is_alive():
            self._acceptor.join()
        self._listener.close()

    def _accept_connections(self) -> None:
        while not self._closed.is_set():
            try:
                client, _ = self._listener.accept()
            except TimeoutError:
                continue
            except OSError:
                # A flood of connections can exhaust file descriptors, and must not end the run.
                self._closed.wait(_POLL_SECONDS)
                continue
            if (target := self.target) is None:
                client.close()
            else:
                threading.Thread(
                    target=_forward_connection, args=(client, target), daemon=True
                ).start()


def _forward_connection(client: socket.socket, target: str) -> None:
    with (
        client,
        contextlib.suppress(OSError),
        socket.create_connection(_split_address(target)) as worker,
    ):
        for connection in (client, worker):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        inbound = threading.Thread(target=_copy_stream, args=(client, worker), daemon=True)
        inbound.start()
        _copy_stream(worker, client)
        inbound.join(timeout=_LINGER_SECONDS)
        client.shutdown(socket.SHUT_RDWR)


def _copy_stream(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(_BUFFER_BYTES):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
