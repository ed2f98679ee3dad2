description: A file whose trailer counts more rows than it has loads nothing.
when:
  - upload:
      # The content decides the format, so the test needs no archive.
      to: landing/payments/cut.zip
      content: |
        Payment ID|Paid On|Amount|Email|Remark
        7001|27/02/2026|$1,204.50|first@example.com|by card
        T|000002|0001224.49
then:
  runs: [{error: "the trailer says 2 rows, and the file has 1"}]
  tables: {raw.payments: null}
