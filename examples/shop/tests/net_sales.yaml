description: The report waits for both feeds, and takes each refund off its order.
when:
  - upload: {file: data/2026-03-02.csv, to: landing/orders/}
  - upload: {file: refunds/latest.csv, to: landing/refunds/}
then:
  tables:
    reporting.net_sales:
      - {id: 1, net: 14.90}
      - {id: 4, net: 0}
      - {id: 5, net: 12.00}
