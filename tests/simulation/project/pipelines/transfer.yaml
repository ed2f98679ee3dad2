trigger:
  message: {topic: transfer}
steps:
  kept:
    transfer: {from: "partner:kept/*.csv", to: landing/fetched/}
  moved:
    needs: []
    transfer: {from: "partner:moved/*.csv", to: landing/fetched/, move: done/}
  delivered:
    needs: [kept, moved]
    transfer: {from: landing/fetched/*.csv, to: "partner:in/"}
