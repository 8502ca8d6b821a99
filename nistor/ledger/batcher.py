"""Lets concurrent requests share one trip to the database."""

import asyncio
from collections.abc import Callable, Sequence

_LARGEST = 200
_HOLD_UP_SECONDS = 1  # after which a batch that waits for a lock no longer delays the next


class Batcher[T, R]:
    """`work` runs in a thread, gives a result for each item, and may be repeated.

    A lone item goes at once, and those that come meanwhile go together next. No item joins work
    that has begun, so its result is as fresh as if it had gone alone.
    """

    def __init__(self, work: Callable[[list[T]], Sequence[R]]) -> None:
        self._work = work
        self._waiting: list[tuple[T, asyncio.Future[R]]] = []
        self._sender: asyncio.Task[None] | None = None
        self._running: set[asyncio.Task[None]] = set()  # the loop holds tasks only weakly

    async def submit(self, item: T) -> R:
        result: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, result))
        if self._sender is None or self._sender.done():
            self._sender = asyncio.create_task(self._send_all())
        return await result

    async def _send_all(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting[:_LARGEST], self._waiting[_LARGEST:]
            task = asyncio.create_task(self._send(batch))
            self._running.add(task)
            task.add_done_callback(self._running.discard)
            await asyncio.wait([task], timeout=_HOLD_UP_SECONDS)

    async def _send(self, batch: list[tuple[T, asyncio.Future[R]]]) -> None:
        try:
            values = await asyncio.to_thread(self._work, [item for item, _ in batch])
        except Exception as error:
            if len(batch) > 1:
                # Each goes again alone, so that a bad one fails only its own caller.
                await asyncio.gather(*(self._send([one]) for one in batch))
            elif not batch[0][1].cancelled():
                batch[0][1].set_exception(error)
        else:
            for (_, result), value in zip(batch, values, strict=True):
                if not result.cancelled():
                    result.set_result(value)
