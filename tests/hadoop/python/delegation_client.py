"""Gets, uses, renews and cancels a delegation token with yarn-api-client, as alice.

Usage: delegation_client.py URL CERTIFICATE. The ticket is curl's business: this takes the cookie
that it earns.
"""

import subprocess
import sys
from typing import Protocol

from yarn_api_client import ResourceManager
from yarn_api_client.errors import APIError


class Request(Protocol):
    headers: dict[str, str]


class Manager(ResourceManager):  # type: ignore[misc]
    """The library's own method passes a call's headers twice, and fails before it sends."""

    def request(self, api_path: str, method: str = "GET", **options: dict[str, str]) -> object:
        self.session.headers.update(options.pop("headers", {}))
        return super().request(api_path, method, **options)


def cookie_from_curl(url: str, certificate: str) -> str:
    command = ["curl", "-sfI", "--noproxy", "*", "--negotiate", "-u", ":", "--cacert", certificate]
    head = subprocess.check_output([*command, f"{url}/ws/v1/cluster/info"], text=True)
    lines = [line for line in head.splitlines() if 'hadoop.auth="u=' in line]
    return lines[-1].split(": ", 1)[1].split(";")[0]


def main(url: str, certificate: str) -> None:
    def client(header: str, value: str) -> ResourceManager:
        def add_header(request: Request) -> Request:
            request.headers[header] = value
            return request

        return Manager([url], auth=add_header, verify=certificate)

    def is_refused(manager: ResourceManager) -> bool:
        try:
            manager.cluster_new_delegation_token("alice")
        except APIError as error:
            return "403" in str(error)
        return False

    alice = client("Cookie", cookie_from_curl(url, certificate))
    issued = alice.cluster_new_delegation_token("alice").data
    issued = issued.get("delegation-token", issued)
    assert issued["kind"] == "RM_DELEGATION_TOKEN" and issued["renewer"] == "alice", issued
    assert issued["owner"].startswith("alice@"), issued

    delegate = client("X-Hadoop-Delegation-Token", issued["token"])
    assert delegate.cluster_new_application().data
    assert is_refused(delegate), "a token has got another"

    renewed = alice.cluster_renew_delegation_token(issued["token"]).data
    renewed = renewed.get("delegation-token", renewed)
    assert int(renewed["expiration-time"]) >= int(issued["expiration-time"]), renewed

    alice.cluster_cancel_delegation_token(issued["token"])
    try:
        delegate.cluster_new_application()
    except APIError:
        return
    raise AssertionError("a cancelled token still works")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2])
