description: Loads a stock list, and tells the supplier which articles run low.
trigger:
  upload: {bucket: landing, match: "stock/stock-{day}.csv", date: "{{ match.day }}"}
steps:
  load:
    load: {table: raw.stock, mode: merge, keys: sku}
  export:
    needs: load
    export:
      query: SELECT sku FROM raw.stock WHERE in_stock < 5 ORDER BY sku
      to: reports/low/{{ ds }}.csv
  deliver:
    needs: export
    transfer: {from: "reports/low/{{ ds }}.csv", to: "supplier:in/"}
