trigger:
  tables: {all: [raw.feed_orders, raw.feed_customers]}
steps:
  days:
    sql:
      query: SELECT CAST(@ds AS STRING) AS day
      table: marts.days
      checks: [{unique: [day]}]
  copy:
    needs: days
    sql: {query: SELECT day FROM _steps.days, table: marts.copied}
