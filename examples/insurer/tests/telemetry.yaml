description: A day that a phone sends twice is scored once for each driver.
given: {now: 2026-03-02T02:00}
when:
  - upload: {file: data/telemetry/2026-03-01.jsonl, to: landing/telemetry/}
  - upload: {file: data/telemetry/2026-03-01.jsonl, to: landing/telemetry/again.jsonl}
  - run: scores
then:
  tables:
    raw.telemetry: {count: 72}
    reporting.driving_scores: {count: 3}
