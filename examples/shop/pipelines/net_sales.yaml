description: Once a day has its orders and its refunds, work out what each order has earned.

trigger:
  tables: {all: [raw.orders, raw.refunds]}

steps:
  net_sales:
    python:
      call: transforms/net_sales.py:main
      inputs:
        orders: SELECT id, amount FROM raw.orders WHERE status != 'cancelled'
        refunds: raw.refunds
      table: reporting.net_sales
      mode: replace
      checks:
        - unique: [id]
        - expression: net >= 0
