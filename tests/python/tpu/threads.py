"""Channels between the threads that stand for hosts and cores. The first error in any thread ends them all."""

import queue
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

DEADLOCK_SECONDS = 100


class Threads:
    def __init__(self) -> None:
        self.channels: dict[tuple, queue.SimpleQueue] = {}
        self.errors: list[Exception] = []

    def send(self, name: tuple, value: Any) -> None:
        self.channels.setdefault(name, queue.SimpleQueue()).put(value)

    def receive(self, name: tuple) -> Any:
        channel, deadline = self.channels.setdefault(name, queue.SimpleQueue()), time.time() + DEADLOCK_SECONDS
        while not self.errors:
            try:
                return channel.get(timeout=0.1)
            except queue.Empty:
                assert time.time() < deadline, f"deadlock: nothing arrives on {name}"
        raise self.errors[0]

    def unread(self) -> list[tuple]:
        return [name for name, channel in self.channels.items() if not channel.empty()]

    def start(self, name: tuple, task: Callable) -> None:
        """Runs `task` in a thread, and sends its result on the channel `name`."""

        def body() -> None:
            try:
                self.send(name, task())
            except Exception as error:
                self.errors.append(error)

        threading.Thread(target=body, daemon=True).start()

    def together(self, name: tuple, members: Sequence, me: Any, value: Any, combine: Callable[[list], Sequence]) -> Any:
        """Every member brings a value; the first combines these into a result for each."""
        self.send((*name, "from", me), value)
        if me == members[0]:
            results = combine([self.receive((*name, "from", member)) for member in members])
            for member, result in zip(members, results, strict=True):
                self.send((*name, "to", member), result)
        return self.receive((*name, "to", me))
