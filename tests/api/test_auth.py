import pytest

from extswap.api.auth import check_bind_address
from extswap.errors import BadSetting
from extswap.settings import Settings


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "faces.example"])
def test_public_host_requires_api_keys_or_a_gateway(host):
    with pytest.raises(BadSetting):
        check_bind_address(Settings(host=host, api_keys=" , "))
    check_bind_address(Settings(host=host, api_keys="key"))
    check_bind_address(Settings(host=host, behind_gateway=True))
