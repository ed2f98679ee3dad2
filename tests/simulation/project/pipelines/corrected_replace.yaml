trigger:
  upload: {bucket: landing, match: "corrected_replace/*.csv"}
steps:
  load:
    load:
      table: raw.corrected_replace
      mode: replace
      columns: {id: INT64, v: STRING}
      max_rejected: 1
