"""Every name in the state bucket. They are stored, so none of them ever changes.

Nothing is overwritten, because Cloud Storage allows one write a second to a name. What changes is a
series: numbered records under one name, counting down so that a listing gives the newest first.
A name that ends in a slash is a folder, whose entries say all they have to say by their names.
"""

# All of a run's records, which expire together.
RUN = "runs/{run}/"
REQUEST = RUN + "run.json"  # what the event asked for, with its frozen plan
STATES = RUN + "states"  # a series
VALUES = RUN + "values/{hash}"  # outputs and checkpoints that are too large for a state
REJECTS = RUN + "rejects/{hash}"  # quarantined rows
SENDS = RUN + "sends/{attempt}"  # the claims on a mail or a post, and its receipt
BATCH_CLAIMS = RUN + "batches/{attempt}/"  # who may submit a Dataproc batch
EXECUTIONS = RUN + "executions/{launch}"  # who may start a Cloud Run job
OUTPUT_OWNERS = RUN + "outputs/{step}/{hash}"  # which item writes a file
RATE_LIMITS = RUN + "pace/{step}"  # a series: when the next request may be sent
MOVED = RUN + "moved/{hash}"  # the files that a load with `from` has moved
STEP_LOGS = RUN + "{step}.log"  # on a laptop only

# Finding runs without reading them.
BY_PIPELINE = "index/pipeline/"
BY_FILE = "index/file/"
BY_FILE_HASH = "index/batch/"
ENDS = "index/end/"  # PIPELINE/TIME.RUN/RETRIES.STATE: the runs that ended without succeeding
ENDS_ARE_INDEXED = "index/ends_complete"
ACTIVE = "active/"
EXPIRING = "expiring/"  # runs that are being deleted

# Limits on active runs, and backfills.
SLOTS = "places/{scope}"  # a series: the runs that are active under a limit
QUEUE = "lines/{scope}/"  # those that wait for a slot
STOPS = "stops/{scope}"  # a series: the date ranges that were cancelled
BACKFILLS = "backfills/{pipeline}/"  # a series for each set of parameters
BACKFILL_REQUESTS = "backfill_requests/{pipeline}/"  # TIME.ID: the dates and their runs

# Tables.
LOCKS = "locks/{table}"  # a series: the job that has the table, and the table's marks
APPENDS = "loaded/{table}/{fingerprint}/"  # the runs that may have appended a file

# Corrections. None of them expires.
LEDGER = "ledger/{table}/"  # NUMBER.FILE.RUN: the uploads of each write to a table
CORRECTIONS = "corrections/{pipeline}/"  # those of the ledger's entries that a fix or an undo made
FIXES = "fixes/{run}/{name}"  # the file of a fix

# Uploads.
WINDOWS = "windows/"  # PIPELINE/SPAN/, with the window's files and its series of batches
MARKERS = "markers/{pipeline}/{folder}"  # the folder's owner and its series of batches
ACTIVATIONS = "activations"  # a series: since when each upload trigger holds
RETENTION_CUTOFF = "horizon"  # a series: before when records may have expired
ARCHIVED = "archived/"  # BUCKET/NAME/GENERATION.HASH: where a load put an upload. Never expires.
HELD_EVENTS = "held_events/"  # on a laptop only: those of a pipeline that has errors

# Batched events.
SEEN_EVENTS = "seen_events/{pipeline}"  # a series: which objects hold the ids of the last days
EVENT_IDS = "event_ids/{pipeline}/{token}"  # such an object
EVENT_VERDICTS = "event_files/{pipeline}/{hash}"  # the duplicates in one file. Never expires.

# Transfers. None of them expires.
TRANSFERRED = "transferred/{route}/"  # the versions of files that need not be looked at again
TRANSFER_CLAIMS = "transfer_claims/{route}/"  # a series for each: on what terms it is put in place

# Table triggers.
AWAITED = "awaited/{pipeline}/"  # DATE, a series: the tables that have been written for it

# Alerts.
ALERTS = "alerts/"  # ID/CHANNEL, as SENDS
EXPECTED_FILES = "expected/{name}/{times}"  # a series: up to when a file has been looked for

# Temporary objects, as RUN/ATTEMPT/.
SCRATCH = "staging/"

# The series of which only the newest record counts, so that retention deletes the others.
NEWEST_COUNTS = (
    LOCKS,
    SLOTS,
    ACTIVATIONS,
    RETENTION_CUTOFF,
    EXPECTED_FILES,
    BACKFILLS,
    STOPS,
    AWAITED,
    SEEN_EVENTS,
)
