description: Fetches the supplier's new stock lists.
trigger: {schedule: "*/15 * * * *"}
steps:
  fetch:
    transfer:
      from: supplier:out/*.csv
      to: landing/stock/
      move: out/done/
      settle: 1s
