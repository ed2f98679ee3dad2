description: Loads the site's clicks, a minute's worth at a time.
trigger:
  message: {topic: clicks, batch: {window: 1m}}
steps:
  load:
    load:
      table: raw.clicks
      columns: {id: STRING, page: STRING, seconds: INT64, device: JSON}
      partition_by: _event_time
