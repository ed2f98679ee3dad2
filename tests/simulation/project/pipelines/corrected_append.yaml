trigger:
  upload: {bucket: landing, match: "corrected_append/*.csv"}
steps:
  load:
    load:
      table: raw.corrected_append
      mode: append
      columns: {id: INT64, v: STRING}
      max_rejected: 1
