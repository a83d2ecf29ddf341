"""The uvicorn server behind `extswap serve`."""

import socket

import structlog
import uvicorn

from extswap.api.app import create_app
from extswap.api.auth import check_bind_address
from extswap.errors import BadSetting
from extswap.runtime.process import configure_server_process
from extswap.settings import Settings
from extswap.workers.backend import Backend

# Longer than the keep-alive of clients and proxies, so that they close idle connections first.
# A request that is sent while the server closes the connection would be lost.
KEEP_ALIVE_TIMEOUT_S = 620

log = structlog.get_logger()


def run_server(settings: Settings) -> None:
    """Serve until SIGTERM or SIGINT, then finish the accepted requests."""
    check_bind_address(settings)
    configure_server_process()

    def request_stop() -> None:
        server.config.timeout_graceful_shutdown = 1  # no worker will answer the open requests
        server.should_exit = True

    backend = Backend(settings, request_stop)
    config = uvicorn.Config(
        create_app(backend),
        log_config=None,
        access_log=False,
        ws="none",
        timeout_keep_alive=KEEP_ALIVE_TIMEOUT_S,
        timeout_graceful_shutdown=round(settings.drain_timeout_s),
    )
    server = uvicorn.Server(config)
    server.run([_bind_socket(settings.host, settings.port)])
    if backend.fatal_error:
        raise backend.fatal_error


def _bind_socket(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        detail = f"Cannot listen on {host} port {port}: {error.strerror}."
        raise BadSetting(detail, "EXTSWAP_PORT") from None
    log.info("listening", host=host, port=listener.getsockname()[1])
    return listener
