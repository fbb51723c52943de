"""NumPy's random streams for many seeds at once. Its own seeding takes 20 µs a stream."""

from collections.abc import Sequence

import numpy as np

from blur3d.compiling import cached, kernel
from blur3d.simd import inlined

_FEW = 4
_HIGH, _LOW = np.uint64(0x2360ED051FC65DA4), np.uint64(0x4385DF649FCCF645)
"""PCG64's multiplier."""
_WORD = 0xFFFFFFFF


def stream(seed: int, purpose: str) -> np.random.Generator:
    """Random numbers that belong to one seed and one purpose."""
    return np.random.default_rng([seed, *purpose.encode()])


def uniforms(seeds: Sequence[int], purpose: str, count: int) -> np.ndarray:
    """`stream(seed, purpose).random(count)` for each seed."""
    if _are_few(seeds):
        return np.array([stream(seed, purpose).random(count) for seed in seeds]).reshape(-1, count)
    _draw(_states(seeds, purpose), out := np.empty((len(seeds), count)))
    return out


def normals(seeds: Sequence[int], purpose: str, count: int) -> np.ndarray:
    """`stream(seed, purpose).standard_normal(count)` for each seed."""
    if _are_few(seeds):
        return np.array([stream(s, purpose).standard_normal(count) for s in seeds]).reshape(
            -1, count
        )
    bits, out = np.random.PCG64(0), np.empty((len(seeds), count))
    draw, state = np.random.Generator(bits).standard_normal, bits.state
    for (high, low, step_high, step_low), own in zip(
        _states(seeds, purpose).tolist(), out, strict=True
    ):
        state["state"] = {"state": high << 64 | low, "inc": step_high << 64 | step_low}
        bits.state = state
        draw(out=own)
    return out


def _are_few(seeds: Sequence[int]) -> bool:
    """Or too large for the kernels, as no drawn seed is."""
    return len(seeds) <= _FEW or max(seeds) >= 2**63


def _states(seeds: Sequence[int], purpose: str) -> np.ndarray:
    """Of each PCG64 generator: its state and its step, each as a high and a low half."""
    words = np.empty((len(seeds), 8), np.uint32)
    _hash(np.array(seeds, np.int64), np.array([*purpose.encode()], np.int64), words)
    _start(states := words.view(np.uint64))
    return states


@inlined
def _advance(state: np.ndarray) -> None:
    """state × multiplier + step, in 128 bits."""
    half, word = np.uint64(32), np.uint64(_WORD)
    a, b, c, d = state[1] >> half, state[1] & word, _LOW >> half, _LOW & word
    middle = a * d + (b * d >> half)
    carry = a * c + (middle >> half) + (b * c + (middle & word) >> half)
    low = state[1] * _LOW + state[3]
    state[0] = state[0] * _LOW + state[1] * _HIGH + carry + state[2] + np.uint64(low < state[3])
    state[1] = low


@kernel
def _start(states: np.ndarray) -> None:
    one = np.uint64(1)
    for state in states:
        state[2], state[3] = state[2] << one | state[3] >> np.uint64(63), state[3] << one | one
        state[1] += state[3]
        state[0] += state[2] + np.uint64(state[1] < state[3])
        _advance(state)


@kernel
def _draw(states: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        for j in range(out.shape[1]):
            _advance(states[i])
            folded, turn = states[i, 0] ^ states[i, 1], states[i, 0] >> np.uint64(58)
            bits = folded >> turn | folded << (np.uint64(64) - turn & np.uint64(63))
            out[i, j] = (bits >> np.uint64(11)) / 2.0**53


@cached
def _hash(seeds: np.ndarray, tail: np.ndarray, words: np.ndarray) -> None:
    """`SeedSequence([seed, *tail]).generate_state(8)`, whose constants NumPy keeps fixed."""
    entropy, pool = np.zeros(len(tail) + 4, np.int64), np.empty(4, np.int64)
    for i, seed in enumerate(seeds):
        entropy[:] = 0
        entropy[0], entropy[1], first = seed & _WORD, seed >> 32, 1 + (seed > _WORD)
        for j in range(len(tail)):
            entropy[first + j] = tail[j]
        key = 0x43B0D7E5
        for source in range(-1, max(first + len(tail), 4)):  # The first round fills the pool.
            for into in range(4):
                if into == source:
                    continue
                value = entropy[into] if source < 0 else (pool if source < 4 else entropy)[source]
                value, key = value ^ key, key * 0x931E8875 & _WORD
                value = value * key & _WORD
                value ^= value >> 16
                if source >= 0:
                    value = (0xCA01F9DD * pool[into] - 0x4973F715 * value) & _WORD
                    value ^= value >> 16
                pool[into] = value
        key = 0x8B51F9DD
        for j in range(8):
            value, key = pool[j % 4] ^ key, key * 0x58F38DED & _WORD
            value = value * key & _WORD
            words[i, j] = value ^ value >> 16
