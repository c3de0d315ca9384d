import io

import numpy as np
import pandas as pd

from archsweep.report.lr_find import render_range_test


def test_range_test_report_has_rates_curves_and_figure():
    rates = np.geomspace(1e-5, 1, 50)
    loss = 0.7 - 0.3 * np.exp(-(np.log10(rates / 0.02) ** 2)) + rates
    curves = pd.concat(
        pd.DataFrame({"task": "cycle", "configuration": name, "learning_rate": rates, "loss": y})
        for name, y in (("adam", loss), ("sgd", 0.7 + rates))
    )
    suggestions = pd.DataFrame(
        {"task": "cycle", "configuration": ["adam", "sgd"]}
        | {"steepest": [0.0028, np.nan], "lowest": [0.02, 1e-5]}
    )
    files = render_range_test(curves, suggestions)
    assert "| cycle | adam | 0.00280 | 0.0200 |" in files["lr-find.md"].decode()
    assert "| cycle | sgd |  | 1.0e-05 |" in files["lr-find.md"].decode()
    assert files["figures/range-test.png"].startswith(b"\x89PNG")
    written = pd.read_csv(io.BytesIO(files["lr-find.csv"]))
    np.testing.assert_allclose(written["loss"], curves["loss"], rtol=1e-5)
