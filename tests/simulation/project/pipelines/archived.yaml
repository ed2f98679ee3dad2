trigger:
  upload: {bucket: landing, match: "archived/**"}
steps:
  moving:
    load: {table: raw.archived_a, archive: landing/archived/done/}
  following:
    needs: []
    load: {table: raw.archived_b}
