"""Running searches in compiled chunks, with a progress bar and a checkpoint between them."""

import math
import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.typing import ArrayLike
from numpy.typing import NDArray
from tqdm.auto import tqdm

from pacbayes_jax._checks import Indices, InputError
from pacbayes_jax._files import StrPath, check_writable
from pacbayes_jax.models import container
from pacbayes_jax.risks.internal import key_of

CHUNK = 50  # steps
_KIND = "checkpoint"
_SAVE_EVERY = 30.0  # seconds


class Batch(NamedTuple):
    """What one step is given. A chunk stacks these."""

    X: Array
    y: Array
    key: Array
    done: Array  # the share of all the steps that came before this one


Loss = Callable[[Any, Batch], tuple[Array, Array]]
"""From the parameters and a batch to the value to minimise, and the error rate."""


class Search(Protocol):
    """What to minimise, from where and how. It is a pytree, and its methods are pure."""

    def start(self) -> Any:
        """Returns the first parameters."""

    def optimizer(self, steps: ArrayLike) -> optax.GradientTransformation:
        """Returns the optimiser for a run of this length, which may be traced."""

    def loss(self, params: Any, risk: Array) -> Loss:
        """Returns the loss for the next chunk, given where the last one ended and its error."""


class State(NamedTuple):
    params: Any
    optimizer: optax.OptState
    risk: Array  # the mean error in the last chunk


class Runner:
    """Runs named searches. A resumed one ends with the same bits as one that was never stopped."""

    def __init__(self, seed: int, path: StrPath | None, identity: Any, progress: bool) -> None:
        self._seed, self._path, self._progress = seed, path, progress
        self._identity = identity
        self._saved: dict[str, Any] = {}
        self._searches = 0
        if path is not None:
            check_writable(path)
            if os.path.exists(path):
                self._saved = self._read(path)

    def run(
        self, name: str, search: Search, X: NDArray[Any], y: NDArray[Any], steps: int, size: int
    ) -> Any:
        """Returns the parameters after at least `steps` steps, each on `size` of these rows."""
        self._searches += 1
        chunks, first = math.ceil(steps / CHUNK), 0
        search = jax.device_put(search)
        state = first_state(search)
        if name in self._saved:
            first, leaves = self._saved[name]
            state = jax.tree.unflatten(jax.tree.structure(state), map(jnp.array, leaves))
        last_saved = time.monotonic()
        bar = tqdm(
            desc=name, total=chunks * CHUNK, initial=first * CHUNK, disable=not self._progress
        )
        with bar:
            for chunk in range(first, chunks):
                rows = self._rows(len(y), chunk, size)
                words = np.random.SeedSequence([self._seed, self._searches]).generate_state(2)
                state = advance(search, state, X[rows], y[rows], words, chunk, chunks)
                risk = float(state.risk)
                if not math.isfinite(risk):
                    raise InputError(
                        f"Training the {name} gave NaN. Divide X by a constant that brings it near "
                        "1, and check that your own functions give finite values."
                    )
                bar.set_postfix_str(f"error {risk:.2%}", refresh=False)
                bar.update(CHUNK)
                if chunk + 1 == chunks or time.monotonic() - last_saved >= _SAVE_EVERY:
                    self._save(name, chunk + 1, state)
                    last_saved = time.monotonic()
        return jax.device_get(state.params)

    def _rows(self, n: int, chunk: int, size: int) -> Indices:
        """Returns this chunk's part of an endless run of shuffled epochs."""
        epoch, offset = divmod(chunk * CHUNK * size, n)
        orders = [
            np.random.default_rng([self._seed, self._searches, epoch + i]).permutation(n)
            for i in range(math.ceil((offset + CHUNK * size) / n))
        ]
        return np.concatenate(orders)[offset : offset + CHUNK * size].reshape(CHUNK, size)

    def _save(self, name: str, chunks: int, state: Any) -> None:
        if self._path is not None:
            self._saved[name] = chunks, [np.array(leaf) for leaf in jax.tree.leaves(state)]
            container.write(
                self._path, _KIND, {"identity": self._identity, "searches": self._saved}
            )

    def _read(self, path: StrPath) -> dict[str, Any]:
        kind, _, record, changed = container.read(path)
        if kind != _KIND or changed:
            cause = "is damaged" if kind == _KIND else f"holds a {kind!r:.40}, not a checkpoint"
        elif differs := [k for k, v in self._identity.items() if record["identity"].get(k) != v]:
            # Its prior may have seen rows that this run scores.
            cause = f"belongs to a run that differs in: {', '.join(differs)}"
        else:
            return record["searches"]
        raise InputError(f"checkpoint={os.fspath(path)!r} {cause}. Name a new file.")


@jax.jit
def first_state(search: Search) -> State:
    params = search.start()
    return State(params, search.optimizer(1).init(params), jnp.float32(0.5))


@jax.jit(donate_argnums=1)
def advance(
    search: Search, state: State, X: Array, y: Array, words: Array, chunk: Array, chunks: Array
) -> State:
    """Returns the state after one chunk of steps. X and y hold a batch for each step."""
    optimizer, loss = search.optimizer(chunks * CHUNK), search.loss(state.params, state.risk)

    def step(carry: tuple[Any, optax.OptState], batch: Batch) -> tuple[Any, Array]:
        params, memory = carry
        gradient, risk = jax.grad(loss, has_aux=True)(params, batch)
        updates, memory = optimizer.update(gradient, memory, params)
        return (optax.apply_updates(params, updates), memory), risk

    keys = jax.random.split(jax.random.fold_in(key_of(words), chunk), CHUNK)
    done = (chunk * CHUNK + jnp.arange(CHUNK)).astype(jnp.float32) / (chunks * CHUNK)
    (params, memory), risks = jax.lax.scan(step, state[:2], Batch(X, y, keys, done))
    return State(params, memory, risks.mean(dtype=jnp.float32))
