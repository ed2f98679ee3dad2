trigger:
  message: {topic: clicks, batch: {window: 1m}}
steps:
  load:
    load: {table: raw.clicks}
