description: A payment provider's daily zip, checked against its trailer, without its customers' addresses.
trigger:
  upload: {bucket: landing, match: "payments/*.zip"}
steps:
  payments:
    load:
      table: raw.payments
      mode: merge
      keys: [payment_id]
      read:
        delimiter: "|"
        trailer: {rows: 2, sums: {amount: 3}}
      columns:
        payment_id: INT64
        paid_on: DATE
        amount: {type: NUMERIC, unit: "$"}
        email: {hash: {secret: pepper}}
        remark: {drop: true}
      max_rejected: 1
      archive: {to: archive/loaded/, errors_to: archive/refused/}
