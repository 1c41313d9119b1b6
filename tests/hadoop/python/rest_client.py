"""Calls the methods of yarn-api-client's ResourceManager, as it is on PyPI.

The two that renew and cancel a delegation token are left out: they raise before they send anything.

Usage: rest_client.py URL APP. The server has the capacity queues `a`, `b` and `booked`, and the
node `n1:1` of 8 GB. APP belongs to alice, runs in `a`, has two containers and wants more.
"""

import sys
import time
from typing import Any

from yarn_api_client import ResourceManager
from yarn_api_client.auth import SimpleAuth
from yarn_api_client.errors import APIError


def expect(seen: object, wanted: object) -> None:
    if seen != wanted:
        raise AssertionError(f"{seen!r} is not {wanted!r}")


def cluster(rm: ResourceManager) -> None:
    expect(rm.cluster_information().data["clusterInfo"]["haState"], "ACTIVE")
    expect(rm.cluster_metrics().data["clusterMetrics"]["allocatedMB"], 2048)
    partition = rm.cluster_queue_partition(rm.cluster_scheduler_queue("a"), "")
    expect(partition["absoluteUsedCapacity"], 25.0)
    expect(rm.cluster_scheduler_queue_availability(partition, 20), False)
    expect([node["id"] for node in rm.cluster_nodes(["RUNNING"]).data["nodes"]["node"]], ["n1:1"])
    expect(rm.cluster_node("n1:1").data["node"]["numContainers"], 2)
    expect(list(rm.scheduler_activities("n1:1").data), ["activities"])


def running_application(rm: ResourceManager, app: str) -> None:
    listed = rm.cluster_applications(states=["RUNNING"], user="alice", de_selects=["timeouts"])
    expect([found["id"] for found in listed.data["apps"]["app"]], [app])
    counts = rm.cluster_application_statistics(["RUNNING"]).data["appStatInfo"]["statItem"]
    expect(counts[0]["count"], 1)
    reason = rm.application_activities(app).data["appActivities"]["allocations"][0]["diagnostic"]
    expect(reason in rm.cluster_application(app).data["app"]["diagnostics"], True)

    attempts = rm.cluster_application_attempts(app).data["appAttempts"]["appAttempt"]
    attempt = attempts[0]["appAttemptId"]
    expect(rm.cluster_application_attempt_info(app, attempt).data["appAttemptState"], "RUNNING")
    containers = rm.cluster_application_attempt_containers(app, attempt).data["container"]
    container = containers[1]["containerId"]
    info = rm.cluster_application_attempt_container_info(app, attempt, container)
    expect(info.data["container"]["allocatedMB"], 1024)
    rm.cluster_container_signal(container, "OUTPUT_THREAD_DUMP")


def own_application(rm: ResourceManager) -> None:
    app = rm.cluster_new_application().data["application-id"]
    rm.cluster_submit_application(
        {
            "application-id": app,
            "queue": "b",
            "resource": {"memory": 1024, "vCores": 1},
            "am-container-spec": {"commands": {"command": "sleep 600"}},
        }
    )
    expect(rm.cluster_application_state(app).data["state"], "ACCEPTED")
    rm.cluster_change_application_priority(app, 3)
    expect(rm.cluster_get_application_priority(app).data["priority"], 3)
    rm.cluster_change_application_queue(app, "a")
    expect(rm.cluster_get_application_queue(app).data["queue"], "root.a")
    expiry = "2099-01-01T00:00:00.000+0000"
    rm.cluster_update_application_timeout(app, "LIFETIME", expiry)
    expect(rm.cluster_application_timeout(app, "LIFETIME").data["timeout"]["expiryTime"], expiry)
    expect(len(rm.cluster_application_timeouts(app).data["timeouts"]["timeout"]), 1)
    expect(rm.cluster_application_kill(app).data["state"], "KILLED")


def reservations(rm: ResourceManager) -> None:
    booking = rm.cluster_new_reservation().data["reservation-id"]
    arrival = int(time.time() + 3600) * 1000

    def request(containers: int) -> dict[str, Any]:
        stage = {
            "capability": {"memory": 1024, "vCores": 1},
            "num-containers": containers,
            "min-concurrency": containers,
            "duration": 60_000,
        }
        stages = {"reservation-request-interpreter": 1, "reservation-request": [stage]}
        window = {"arrival": arrival, "deadline": arrival + 600_000}
        definition = {**window, "reservation-name": "nightly", "reservation-requests": stages}
        return {"reservation-id": booking, "reservation-definition": definition}

    def booked_memory() -> list[int]:
        listed = rm.cluster_reservations("booked", include_resource_allocations=True).data
        spans = [
            span for one in listed.get("reservations", []) for span in one["resource-allocations"]
        ]
        return [span["resource"]["memory"] for span in spans if span["resource"]["memory"]]

    rm.cluster_submit_reservation({"queue": "booked", **request(1)})
    expect(booked_memory(), [1024])
    rm.cluster_update_reservation(request(2))
    expect(booked_memory(), [2048])
    rm.cluster_delete_reservation(booking)
    expect(booked_memory(), [])


def administration(rm: ResourceManager) -> None:
    rm.cluster_node_update_resource("n1:1", {"resource": {"memory": 16384, "vCores": 16}})
    expect(rm.cluster_metrics().data["clusterMetrics"]["totalMB"], 16384)
    key = "yarn.scheduler.capacity.maximum-applications"
    update = {"global-updates": {"entry": [{"key": key, "value": "77"}]}}
    rm.cluster_modify_scheduler_conf_mutation(update)
    properties = rm.cluster_scheduler_conf_mutation().data["property"]
    expect({"name": key, "value": "77"} in properties, True)


def delegation_tokens(rm: ResourceManager) -> None:
    """Hadoop too refuses one without Kerberos."""
    try:
        rm.cluster_new_delegation_token("alice")
    except APIError as refusal:
        expect("status: 403" in str(refusal), True)
    else:
        raise AssertionError("a delegation token was given")


def main(url: str, app: str) -> None:
    rm = ResourceManager([url], auth=SimpleAuth("alice"))
    cluster(rm)
    running_application(rm, app)
    own_application(rm)
    reservations(rm)
    administration(rm)
    delegation_tokens(rm)


if __name__ == "__main__":
    main(*sys.argv[1:])
