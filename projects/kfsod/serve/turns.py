"""Letting requests wait for their turn, so that few images are in memory at once."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any

from fastapi import HTTPException, Request

#: Any more requests than this are told that the server is busy.
MAX_WAITING = 64

_RETRY_SECONDS = 2


class Turns:
    """Lets `at_once` requests in, whose heavy work shares as many `threads`.

    The others wait with their bodies unread. Fixed threads keep memory flat, since the C library
    holds on to freed memory for each thread.
    """

    def __init__(self, at_once: int, threads: int) -> None:
        self._places = asyncio.Semaphore(at_once)
        self._threads = ThreadPoolExecutor(threads, "kfsod-request")
        self._present = 0

    @asynccontextmanager
    async def turn(self, request: Request) -> AsyncIterator[None]:
        if self._present >= MAX_WAITING:
            # A client that is cut off while sending hears nothing.
            async for _ in request.stream():
                pass
            reason = f"busy: {MAX_WAITING} requests are waiting; try again shortly"
            raise HTTPException(503, reason, {"Retry-After": str(_RETRY_SECONDS)})
        self._present += 1
        try:
            async with self._places:
                yield
        finally:
            self._present -= 1

    async def run[T](self, work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.wrap_future(self._threads.submit(work, *arguments))
