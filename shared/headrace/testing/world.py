"""Virtual time, and function instances that take turns at each outside call."""

import heapq
import itertools
import random
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any

from greenlet import getcurrent, greenlet

from headrace.core.errors import TransientError
from headrace.ports.services import Clock

# How likely each fault is at one opportunity, before a seed turns it up or off.
RATES = {
    "death before a call": 0.008,
    "death after a call": 0.008,
    "429 or 5xx": 0.015,
    "lost response": 0.015,
    "slow call": 0.01,
    "zombie": 0.004,
    "duplicate delivery": 0.15,
    "late delivery": 0.15,
    "job's internal error": 0.05,
}
# Past a task's deadline, so that its successor is at work when a zombie goes on.
ZOMBIE_SECONDS = 1900


class Death(BaseException):
    """The instance is gone. No `except Exception` sees it, and it makes no further call."""


class _Instance(greenlet):
    name: int
    pace: float
    is_dead = has_stalled = False


class World(Clock):
    """All that happens in it follows from its seed."""

    def __init__(self, seed: int, start: datetime, rates: Mapping[str, float]) -> None:
        self.random = random.Random(seed)
        self.seconds = 0.0
        self.trace: list[str] = []
        self.faults = Counter[str]()
        self.violations: list[str] = []
        # The instances that have begun and not ended.
        self.instances: set[greenlet] = set()
        # Those in force.
        self.rates: Mapping[str, float] = {}
        # A few kinds at a high rate find what all kinds at a low one miss.
        self.storm_rates = {
            name: rate * self.random.choice([0, 1, 3]) for name, rate in rates.items()
        }
        self._start = start
        self._agenda: list[tuple[float, int, Callable[[], object]]] = []
        self._order = itertools.count()
        self._director = getcurrent()

    def now(self) -> datetime:
        return self._start + timedelta(seconds=self.seconds)

    def token(self) -> str:
        return f"{self.random.getrandbits(64):016x}"

    def sleep(self, seconds: float) -> None:
        self.after(seconds, getcurrent().switch)
        self._director.switch()

    def after(self, seconds: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._agenda, (self.seconds + max(seconds, 0), next(self._order), action))

    def step(self) -> None:
        """Skip to the next thing that happens, and let it happen."""
        self.seconds, _, action = heapq.heappop(self._agenda)
        action()

    def run_for(self, seconds: float) -> None:
        end = self.seconds + seconds
        while self._agenda and self._agenda[0][0] <= end:
            self.step()
        self.seconds = end

    def spawn(self, work: Callable[[], object]) -> None:
        def live() -> None:
            try:
                work()
            finally:
                self.instances.remove(instance)

        instance = _Instance(live)
        instance.name = next(self._order)
        # One instance may make many calls in the time that another takes for one.
        instance.pace = self.random.choice([0.1, 1, 1, 5])
        self.instances.add(instance)
        instance.switch()

    def happens(self, fault: str) -> bool:
        if self.random.random() >= self.rates.get(fault, 0):
            return False
        self.faults[fault] += 1
        self.note(f"FAULT: {fault}")
        return True

    def storm(self) -> None:
        self.rates = self.storm_rates

    def calm(self) -> None:
        self.rates = {}

    def note(self, text: str) -> None:
        self.trace.append(f"{self.seconds:10.3f} #{getattr(getcurrent(), 'name', '')} {text}")

    def require(self, promise: object, text: str) -> None:
        """Recorded, not raised: the engine would take an exception for a failed step."""
        if not promise:
            self.note(f"VIOLATION: {text}")
            self.violations.append(text)

    def call[T](self, description: str, effect: Callable[[], T]) -> T:
        """One outside call, with all that can go wrong before, during and after it."""
        instance = getcurrent()
        # The test's own calls, and those that a step makes from threads, are spared.
        if not isinstance(instance, _Instance):
            return effect()
        self._maybe_die(instance, "death before a call")
        self.sleep(self._latency(instance))
        if self.happens("429 or 5xx"):
            raise TransientError(f"Could not {description}: 503")
        self.note(description)
        result = effect()
        self._maybe_die(instance, "death after a call")
        if self.happens("lost response"):
            if self.random.random() < 0.5:
                raise TransientError(f"Could not {description}: the connection was reset")
            # The client tries again by itself, and meets its own first try.
            self.sleep(self.random.uniform(1, 3))
            return effect()
        return result

    def _maybe_die(self, instance: _Instance, fault: str) -> None:
        if instance.is_dead or self.happens(fault):
            instance.is_dead = True
            raise Death

    def _latency(self, instance: _Instance) -> float:
        if not instance.has_stalled and self.happens("zombie"):
            instance.has_stalled = True
            return self.random.uniform(1790, ZOMBIE_SECONDS)
        if self.happens("slow call"):
            return self.random.uniform(5, 90)
        return instance.pace * self.random.expovariate(1 / 0.04)


class Remote:
    """Makes each method of a stand-in an outside call."""

    def __init__(self, world: World, service: object) -> None:
        self._world, self._service = world, service

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._service, name)
        if not callable(member) or name in getattr(self._service, "offline", ()):
            return member

        def method(*arguments: object, **named: object) -> object:
            def effect() -> object:
                result = member(*arguments, **named)
                return (each for each in list(result)) if isinstance(result, Iterator) else result

            subjects = " ".join(each for each in arguments if isinstance(each, str))
            return self._world.call(f"{name} {subjects}", effect)

        return method
