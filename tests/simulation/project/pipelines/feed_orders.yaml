trigger:
  upload: {bucket: landing, match: "feed_orders/{day}.csv", date: "{{ match.day }}"}
steps:
  load:
    load: {table: raw.feed_orders, columns: {id: INT64, v: STRING}}
