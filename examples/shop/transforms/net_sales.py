import polars as pl


def main(orders, refunds):
    refunded = pl.DataFrame(refunds).group_by(id="order_id").agg(refunded=pl.sum("amount"))
    joined = pl.DataFrame(orders).join(refunded, on="id", how="left")
    return joined.select("id", net=pl.col("amount") - pl.col("refunded").fill_null(0))
