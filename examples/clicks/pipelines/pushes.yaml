description: Loads what GitHub says of each push.
trigger:
  webhook:
    verify: {github: {secret: github}}
    batch: {window: 1m}
steps:
  load:
    load: {table: raw.pushes}
