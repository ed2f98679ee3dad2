description: The latest version of each order counts, and a cancelled order earns nothing.
when:
  - upload: {file: data/2026-03-02.csv, to: landing/orders/}
  # The older file comes late.
  - upload: {file: data/2026-03-01.csv, to: landing/orders/}
then:
  tables:
    raw.orders: {count: 5}
    reporting.daily_sales:
      - {order_date: 2026-03-01, orders: 2, revenue: 27.15}
      - {order_date: 2026-03-02, orders: 2, revenue: 76.10}
