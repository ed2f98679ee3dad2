description: Merge each file of refunds into raw.refunds.

trigger:
  upload: {bucket: landing, match: "refunds/*.csv"}

steps:
  refunds:
    load:
      table: raw.refunds
      mode: merge
      keys: [id]
      columns: {id: INT64, order_id: INT64, amount: NUMERIC}
      checks:
        - expression: amount > 0
        - references: {columns: [order_id], table: raw.orders, to: [id]}
          severity: warn
