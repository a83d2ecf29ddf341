"""The HTTP server of a standalone worker: Prometheus metrics and the API's two health routes."""

import socket
import threading
from collections.abc import Callable, Iterable
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import CollectorRegistry, make_wsgi_app

from extswap.errors import BadSetting
from extswap.settings import Settings


class _SilentRequestHandler(WSGIRequestHandler):
    timeout = 10

    def log_message(self, format: str, *arguments: object) -> None:
        pass


def start_metrics_server(
    settings: Settings, registry: CollectorRegistry, is_ready: Callable[[], bool]
) -> int:
    """Serve on a daemon thread, and return the bound port."""
    metrics_app = make_wsgi_app(registry)

    def handle_request(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        path = environ["PATH_INFO"]
        if path not in ("/health/live", "/health/ready"):
            return metrics_app(environ, start_response)
        is_healthy = path == "/health/live" or is_ready()
        start_response("200 OK" if is_healthy else "503 Service Unavailable", [])
        return []

    class Server(ThreadingMixIn, WSGIServer):
        address_family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        daemon_threads = True

    try:
        server = Server((settings.host, settings.worker_metrics_port), _SilentRequestHandler)
    except OSError as error:
        raise BadSetting(
            f"Cannot serve metrics on {settings.host} port {settings.worker_metrics_port}: "
            f"{error.strerror}. Set another port, or 0 for any free port.",
            "EXTSWAP_WORKER_METRICS_PORT",
        ) from None
    server.set_app(handle_request)
    threading.Thread(target=server.serve_forever, name="metrics-server", daemon=True).start()
    return server.server_port
