"""The server process and its listening socket."""


def test_api_process_does_not_load_torch(service):
    assert not any(
        "torch" in mapping.path for mapping in service.get_process_tree()[0].memory_maps()
    )


def test_default_host_is_loopback(service):
    listening = [
        entry.laddr.ip
        for entry in service.get_process_tree()[0].net_connections()
        if entry.status == "LISTEN"
    ]
    assert listening == ["127.0.0.1"]
