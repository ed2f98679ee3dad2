trigger:
  upload: {bucket: landing, match: "corrected_merge/*.csv"}
steps:
  load:
    load:
      table: raw.corrected_merge
      mode: merge
      keys: [id]
      columns: {id: INT64, v: STRING}
      max_rejected: 1
