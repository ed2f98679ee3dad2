description: The pushes of one minute are one run.
when:
  - webhook: {pipeline: pushes, data: {ref: refs/heads/main}}
  - webhook: {pipeline: pushes, data: {ref: refs/heads/docs}}
  - wait: 5m
then:
  runs: [{pipeline: pushes, state: succeeded}]
  tables:
    raw.pushes: [{ref: refs/heads/main}, {ref: refs/heads/docs}]
