"""The kinds of failure. What Headrace does next follows from the class alone."""


class HeadraceError(Exception):
    """A failure whose message is written for the user: no traceback is shown."""


class UsageError(HeadraceError):
    """The command, request or configuration is wrong, and nothing was started."""


class NotFound(UsageError):
    """No pipeline, run or step has the name that was given."""


class TransientError(HeadraceError):
    """A call failed and may have taken effect. The same call is made again later."""


class AttemptLost(HeadraceError):
    """An attempt ended without effect, through no fault of the pipeline. Another begins."""


class Outdated(AttemptLost):
    """Another run has changed what the attempt was worked out from. That one has made progress."""


class PermanentError(HeadraceError):
    """The attempt has failed. The step's `retries` decide whether there is another."""


class BadInput(PermanentError):
    """Another attempt would read the same input and fail alike, so `retries` do not apply."""


class ObjectMissing(BadInput):
    """The object, or the generation that was asked for, does not exist."""
