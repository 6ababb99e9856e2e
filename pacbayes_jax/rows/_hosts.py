"""Sharing small results among the hosts of `jax.distributed`, each of which has its own rows."""

import json
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import InputError, check_count

_MESSAGE_BYTES = 4096


def check_hosts(hosts: Any) -> int:
    if check_count("hosts", hosts) not in (1, jax.process_count()):
        raise InputError(
            f"hosts={hosts}, but JAX has {jax.process_count()}. Call jax.distributed.initialize on "
            "every host, before any other use of JAX."
        )
    return int(hosts)


def gather(values: NDArray[Any]) -> NDArray[Any]:
    """Returns every host's values, stacked. All hosts must call it together, with one shape."""
    from jax.experimental import multihost_utils

    try:
        return np.asarray(multihost_utils.process_allgather(values))
    except (RuntimeError, ValueError) as error:
        raise RuntimeError(
            "A host has stopped or cannot be reached, so some rows are missing. Start the context "
            "again on every host."
        ) from error


def gather_records(record: dict[str, Any]) -> list[dict[str, Any]]:
    """Returns every host's record. They are sent as JSON, because JAX would round a float64."""
    message = np.frombuffer(json.dumps(record).encode().ljust(_MESSAGE_BYTES), np.uint8)
    return [json.loads(row.tobytes()) for row in gather(message)]
