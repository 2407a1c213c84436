"""Covers what a mask lets through with rectangles and triangles, one kernel call for each."""

import enum
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

# A kernel that reads a mask takes about this many times as long for each score.
_COST_OF_MASK = 2


class Kind(enum.IntEnum):
    MASKED = 0
    FULL = 1  # Each query sees each key.
    CAUSAL = 2
    SWAMPED = 3  # Masked, and what some query gives depends on how a kernel rounds.


class Piece(NamedTuple):
    """Each query is in one piece, and sees no key outside it."""

    kind: int
    batch: int
    batch_end: int
    query: int
    query_end: int
    key: int
    key_end: int

    def of_queries(self) -> tuple[slice, slice, slice]:
        return slice(self.batch, self.batch_end), slice(None), slice(self.query, self.query_end)

    def of_keys(self) -> tuple[slice, slice, slice]:
        return slice(self.batch, self.batch_end), slice(None), slice(self.key, self.key_end)

    def shape(self) -> tuple[int, int, int]:
        return self.batch_end - self.batch, self.query_end - self.query, self.key_end - self.key


class Spans(NamedTuple):
    """For each query, the keys that it may see, and whether its mask is 0 for all of those."""

    first: np.ndarray
    end: np.ndarray
    is_plain: np.ndarray
    is_swamped: np.ndarray


class Cover:
    def __init__(self, batch: int, keys: int, rows: int, least_scores: int) -> None:
        """A masked piece has up to `rows` queries. A call costs as much as `least_scores`."""
        self._batch, self._keys = batch, keys
        self._rows, self._least_scores = rows, least_scores

    def cheapest(self, spans: Spans) -> list[Piece]:
        """`spans` are by batch and query. A batch of 1 stands for all."""
        whole = (0, self._batch)
        joint = Spans(
            spans.first.min(0), spans.end.max(0), spans.is_plain.all(0), spans.is_swamped.any(0)
        )
        if all((each == each[:1]).all() for each in spans):
            groups = [(whole, joint)]
        else:
            groups = [((i, i + 1), Spans(*(x[i] for x in spans))) for i in range(self._batch)]
        blocks = list(self._masked(whole, joint, 0, len(joint.first)))
        spare, pieces = sum(map(self._cost, blocks)), []
        for batch, own in groups:
            for piece in self._by_runs(batch, own):
                pieces.append(piece)
                if (spare := spare - self._cost(piece)) < 0:
                    return blocks
        return pieces

    def _cost(self, piece: Piece) -> float:
        batch, queries, keys = piece.shape()
        rate = {Kind.FULL: 1, Kind.CAUSAL: 0.5}.get(Kind(piece.kind), _COST_OF_MASK)
        return self._least_scores + rate * batch * queries * keys

    def _masked(self, batch: tuple[int, int], spans: Spans, at: int, to: int) -> Iterator[Piece]:
        """Keys are taken in whole blocks too, so that the pieces have few shapes."""
        rows = self._rows
        for start in range(at, to, rows):
            stop = min(start + rows, to)
            first = int(spans.first[start:stop].min()) // rows * rows
            end = -(-int(spans.end[start:stop].max()) // rows) * rows
            kind = Kind.SWAMPED if spans.is_swamped[start:stop].any() else Kind.MASKED
            yield Piece(kind, *batch, start, stop, first, min(end, self._keys))

    def _by_runs(self, batch: tuple[int, int], spans: Spans) -> Iterator[Piece]:
        first, end, is_plain, _ = spans
        # What each query and the next could be in together.
        are_alike = is_plain[:-1] & is_plain[1:] & (np.diff(first) == 0)
        growth = np.diff(end)
        links = are_alike * ((growth == 0) * Kind.FULL + (growth == 1) * Kind.CAUSAL)
        bounds = np.flatnonzero(np.diff(links, prepend=-1, append=-1)).tolist()
        done = 0
        for start, last in itertools.pairwise(bounds):
            kind, start = int(links[start]), max(start, done)
            if kind == Kind.FULL or (kind == Kind.CAUSAL and end[start] - first[start] == 1):
                yield from self._masked(batch, spans, done, start)
                done = last + 1
                yield Piece(kind, *batch, start, done, int(first[start]), int(end[last]))
        yield from self._masked(batch, spans, done, len(first))
