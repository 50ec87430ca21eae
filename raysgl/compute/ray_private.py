"""Every use of Ray that is not a public API, so that an upgrade of Ray has one file to check."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray
from ray._private import node, ray_constants, utils
from ray._raylet import AuthenticationTokenLoader

TOKEN_VARIABLE = "RAY_AUTH_TOKEN"


@contextmanager
def loopback_only() -> Iterator[None]:
    """While this holds, a Ray that this process starts contacts no other host. The caller restores os.environ."""
    clusters_enabled = ray_constants.ENABLE_RAY_CLUSTER
    start_api_server = node.Node.start_api_server
    # With clusters switched off, Ray binds to loopback, and does not find its address by way of a public DNS server.
    os.environ[ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR] = "0"
    ray_constants.ENABLE_RAY_CLUSTER = False
    # Without a dashboard, the API server's one job is usage reports, and it asks cloud metadata addresses even
    # when those are off. Ray has no switch for that.
    node.Node.start_api_server = lambda *_, **__: None
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = clusters_enabled
        node.Node.start_api_server = start_api_server


@contextmanager
def token_read_afresh(default: str | None = None) -> Iterator[None]:
    """While this holds, Ray shows the token that the environment has now, or else `default`.

    Ray reads its token once for each process, and would show a first Ray's token to every later one. A thread of an
    earlier Ray may read it again at any moment, so the environment changes first, and then the token is forgotten.
    """
    added = {TOKEN_VARIABLE: default} if default and not os.environ.get(TOKEN_VARIABLE) else {}
    os.environ.update(added)
    AuthenticationTokenLoader.instance().reset_cache()
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]
        AuthenticationTokenLoader.instance().reset_cache()


def init_in(folder: str, **settings: Any) -> None:
    """`ray.init`, with the new Ray's sockets and logs in `folder`."""
    ray.init(_temp_dir=folder, **settings)


def free_memory() -> int:
    """In bytes, within a container's limit, which psutil does not see."""
    return utils.estimate_available_memory()


def logs_in(folder: str) -> Path:
    return Path(folder, "session_latest", "logs")


def flatten_space(space: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """A Tune space's constants, domains and grids, under keys such as "model/depth"."""
    from ray.tune.search.variant_generator import parse_spec_vars

    constants, domains, grids = (
        {"/".join(map(str, path)): value for path, value in part} for part in parse_spec_vars(dict(space))
    )
    return constants, domains, grids


def nest(flat: dict[str, Any]) -> dict[str, Any]:
    """A configuration from values under `flatten_space`'s keys."""
    from ray.tune.utils.util import unflatten_dict

    return unflatten_dict(flat)
