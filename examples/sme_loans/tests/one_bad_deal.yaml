description: A deal that fails its profile reaches neither bronze nor silver, and the others do.
given:
  steps:
    deals: {output: [DEAL1, DEAL2]}
    tables: {}
    profile:
      output: null
      items: {DEAL2: {error: a file has no header}}
    bronze: {}
    silver: {output: typed}
when:
  - run: {pipeline: sme_loans, params: {ingestion_date: 2026-03-01}}
then:
  runs:
    - error: a file has no header
      steps: {silver: {output: [typed, null]}}
