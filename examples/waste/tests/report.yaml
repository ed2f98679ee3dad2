description: The run waits for the day's routes, and reports the most common type.
given:
  now: 2021-06-30T06:00
  tables:
    bigquery-public-data.austin_waste.waste_and_diversion:
      - {report_date: 2021-06-29, load_type: RECYCLING - SINGLE STREAM, load_weight: 100}
      - {report_date: 2021-06-29, load_type: RECYCLING - SINGLE STREAM, load_weight: 50}
      - {report_date: 2021-06-29, load_type: BULK, load_weight: 7}
when:
  - run: waste
  - wait: 3h
  - upload:
      to: landing/routes/2021-06-30.csv
      content: |
        report_date;route_number;route_type
        2021-06-29;R01;BULK
        2021-06-29;R02;BRUSH
        2021-06-29;R03;BULK
then:
  files:
    reports/waste/2021-06-30.csv: [{report_date: 2021-06-29, total_weight: 150, route_type: BULK}]
