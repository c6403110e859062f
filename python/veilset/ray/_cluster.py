"""Connects to the caller's Ray cluster, or starts one that uses only loopback addresses."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from unittest import mock

import ray

# Finding a TPU would lead Ray to a metadata address.
NODE_RESOURCES: dict[str, float] = {"TPU": 0}


@contextlib.contextmanager
def disable_outside_queries() -> Iterator[None]:
    """Keep a node that starts in this context from contacting any address outside its cluster."""
    # Ray's own switch for staying on loopback, where it otherwise routes towards a public address
    # to find its own. This process has read it already, and its children will.
    environment = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        mock.patch.dict(os.environ, environment),
        mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # Even with the dashboard and statistics off, this server asks three clouds' metadata
        # addresses where it runs. No option leaves it out.
        mock.patch("ray._private.services.start_api_server", return_value=("", None)),
    ):
        yield


def start_local(**resources: object) -> None:
    """Start Ray on this machine only: on loopback, with no dashboard and no usage statistics.

    Call it before making a Dataset, which would start Ray with its own defaults.

    Args:
        **resources: For `ray.init`, such as `num_cpus` or `object_store_memory`.
    """
    # Ray Data otherwise starts eight processes for each read of Parquet, just to list the files.
    os.environ.setdefault("RAY_DATA_PARQUET_FOOTER_NUM_ACTORS", "1")
    initialize: Callable[..., object] = ray.init
    with disable_outside_queries():
        initialize(address="local", include_dashboard=False, resources=NODE_RESOURCES, **resources)


def connect_to_cluster() -> None:
    """Use the cluster that Ray is connected to, or that RAY_ADDRESS names, or else a local one."""
    if ray.is_initialized():
        return
    if os.environ.get("RAY_ADDRESS", "local") in ("", "local"):
        start_local()
    else:
        ray.init()
