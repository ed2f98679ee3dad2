trigger:
  upload: {bucket: landing, match: "feed_customers/{day}.csv", date: "{{ match.day }}"}
steps:
  load:
    load: {table: raw.feed_customers, columns: {id: INT64, v: STRING}}
