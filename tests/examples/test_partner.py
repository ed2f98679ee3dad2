from tests.corrections.test_fix import exported
from tests.files.reading import zipped


def test_a_zip_is_checked_hashed_fixed_and_archived(site, monkeypatch):
    monkeypatch.setenv("HEADRACE_SECRET_PEPPER", "only-for-this-example")
    site.example("partner")
    text = (site.root / "data" / "payments.txt").read_text()
    cut = site.upload("landing/payments/cut.zip", zipped({"p.txt": text.rpartition("T|")[0]}))
    assert "trailer" in cut.error
    run = site.upload("landing/payments/a.zip", zipped({"p.txt": text}))
    name, rows = exported(site, run)
    site.fix(run, rows.replace(b"30/02", b"01/03"), name)
    totals = site.tuples(
        "SELECT LENGTH(email), MAX(paid_on), SUM(amount) "
        "FROM raw.payments GROUP BY email ORDER BY 2"
    )
    assert totals == [
        (64, "2026-02-28", "19.99"),
        (64, "2026-03-01", "1209.5"),
        (None, "2026-03-02", "310"),
    ]
    kept = [each.name.partition("/")[0] for each in site.services.objects.list("archive", "")]
    assert kept == ["loaded", "refused"]
