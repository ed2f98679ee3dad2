"""One seed: a scenario, played under faults and then in calm, and what must be true by then."""

from headrace.engine.admission import LOOK_AGAIN
from headrace.engine.attempts import MAX_LOSSES
from headrace.state.records import Status
from headrace.testing.world import ZOMBIE_SECONDS
from tests.simulation.cloud import SWEEP_SECONDS, Cloud
from tests.simulation.scenarios import SCENARIOS
from tests.simulation.world import World

# Without faults, runs end before any timer that is there for crashes can have helped them.
PROMPT_SECONDS = LOOK_AGAIN.total_seconds() - 60
# After faults: a silent worker is noticed, then a lost wake-up, and the work is done.
RECOVERY_SECONDS = 2 * 3600


def simulate(seed, scenario=None, *, with_faults=True):
    """The world as this seed leaves it, with its `violations` and its `trace`."""
    world = World(seed)
    world.has_faults &= with_faults
    scenario = scenario or list(SCENARIOS)[seed % len(SCENARIOS)]
    world.note(f"scenario: {scenario}")
    with Cloud(world) as cloud:
        # As `terraform apply` does, so that the daily pass knows since when the pipelines exist.
        cloud.schedule("sweep")
        world.run_for(60)
        for check in SCENARIOS[scenario](cloud):
            if check is None:
                (_play_with_faults if world.has_faults else _play_without_faults)(cloud)
            else:
                found, expected = check
                world.require(found == expected, f"Found {found}, and expected {expected}")
    return world


def outcome(seed, scenario=None):
    world = simulate(seed, scenario)
    return seed, world.violations, world.faults


def _play_without_faults(cloud):
    _end_within(cloud, PROMPT_SECONDS, "stalled, though no fault was injected")
    if _retry_what_users_would(cloud):
        _end_within(cloud, PROMPT_SECONDS, "stalled after a retry")
    _require_success(cloud)


def _play_with_faults(cloud):
    world = cloud.world
    world.storm()
    if world.happens("cancelled run"):
        world.after(world.random.expovariate(1 / 20), cloud.cancel_a_run)
    _pass_time(cloud, 2 * SWEEP_SECONDS)
    if _retry_what_users_would(cloud) or _unfinished(cloud):
        _pass_time(cloud, 2 * SWEEP_SECONDS)
    world.calm()
    if world.faults["lost event"] or world.faults["lost task"]:
        cloud.schedule("daily")
    world.run_for(ZOMBIE_SECONDS)
    _end_within(cloud, RECOVERY_SECONDS, "stalled after the faults had stopped")
    if _retry_what_users_would(cloud):
        _end_within(cloud, RECOVERY_SECONDS, "stalled after a retry")
    _require_success(cloud)


def _pass_time(cloud, seconds):
    while seconds > 0:
        cloud.schedule("sweep")
        cloud.world.run_for(min(seconds, SWEEP_SECONDS))
        seconds -= SWEEP_SECONDS


def _unfinished(cloud):
    runs = [journal.run.id for journal in cloud.runs() if not journal.state.status.ended]
    return runs + ["A command"] * cloud.users.at_work


def _end_within(cloud, seconds, otherwise):
    while seconds > 0:
        _pass_time(cloud, min(seconds, SWEEP_SECONDS))
        seconds -= SWEEP_SECONDS
        if not _unfinished(cloud):
            return
    cloud.world.require(False, f"{_unfinished(cloud)[0]} {otherwise}")


def _retry_what_users_would(cloud):
    """The runs that a user cancelled, or that a permanent fault failed. No other may have."""
    world, retried = cloud.world, False
    for journal in cloud.runs():
        run_id, state = journal.run.id, journal.state
        # An attempt that failed for nothing counts, also where `retries` made up for it.
        items = state.items.values()
        failures = sum(item.failures + (item.status is Status.FAILED) for item in items)
        errors = [(item.error, item.earlier_errors) for item in items]
        causes = sum(run_id in job for job in world.failed_for_good)
        # Only so many internal errors are free. Those beyond count as failures.
        causes += max(0, sum(run_id in job for job in world.lost_jobs) - MAX_LOSSES)
        has_cause = failures <= causes
        world.require(has_cause, f"{run_id} failed with no permanent fault: {errors}")
        is_cancelled = state.status is Status.CANCELLED and run_id in cloud.users.cancelled
        if has_cause and (is_cancelled or state.status is Status.FAILED):
            cloud.users.retry(journal)
            retried = True
    return retried


def _require_success(cloud):
    for journal in cloud.runs():
        status = journal.state.status
        is_done = status in (Status.SUCCEEDED, Status.SKIPPED) or status in cloud.also_expected
        cloud.world.require(is_done, f"{journal.run.id} is {status}: {journal.state.error}")
