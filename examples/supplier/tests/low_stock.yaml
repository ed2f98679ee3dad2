description: A stock list is merged by article.
given:
  steps: {stock.deliver: {}}
when:
  - upload: {file: data/out/stock-2026-03-02.csv, to: landing/stock/}
then:
  tables:
    raw.stock: [{sku: A-100, in_stock: 14}, {sku: A-200, in_stock: 2}, {sku: B-300, in_stock: 0}]
