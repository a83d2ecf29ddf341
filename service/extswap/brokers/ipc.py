"""Access to a `LocalBroker` from worker processes, over a private socket."""

import threading
from multiprocessing.managers import BaseManager
from typing import Any

from extswap.brokers.base import Broker


def start_broker_server(broker: Broker) -> Any:
    """Serve `broker` and return the address. Only child processes inherit the auth key."""

    class ServerManager(BaseManager):  # `register` changes the class, so each call needs its own
        pass

    ServerManager.register("get_broker", lambda: broker)
    server = ServerManager().get_server()
    threading.Thread(target=server.serve_forever, name="broker", daemon=True).start()
    return server.address


def connect_to_broker(address: Any) -> Broker:
    """Return a proxy for the broker that is served at `address`."""

    class ClientManager(BaseManager):
        pass

    ClientManager.register("get_broker")
    manager = ClientManager(address)
    manager.connect()
    return manager.get_broker()  # type: ignore[attr-defined]
