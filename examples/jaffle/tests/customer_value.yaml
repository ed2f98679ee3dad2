description: The three files give each customer a value, also one who has ordered nothing.
when:
  - upload: {file: data, to: landing/jaffle/}
then:
  tables:
    reporting.customer_value:
      ignore: [last_order]
      rows:
        - {customer_id: 1, orders: 2, lifetime_value: 3700}
        - {customer_id: 2, orders: 1, lifetime_value: 800}
        - {customer_id: 3, orders: 0, lifetime_value: 0}
