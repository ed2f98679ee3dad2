description: A failure of dbt fails the run at once, with dbt's words.
given:
  steps:
    dbt: {error: most_projects_answered failed}
when:
  - run: catalog
then:
  runs:
    - steps: {dbt: {error: most_projects_answered, attempts: 1}}
