"""Mixtures against published results, and their defaults against tables with known groups.

python validation/mixtures.py --data FOLDER
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import stickbreak as sb
from stickbreak.diagnostics.convergence import effective_size

type Row = tuple[str, str, str, bool]


def galaxies(folder: Path) -> Iterator[Row]:
    """Wade and Ghahramani's analysis, under priors that match their unstated ones closely."""
    y = pd.read_csv(folder / "galaxies.csv")["velocity_roeder"] / 1000
    component = sb.Gaussian(mean=y.mean(), mean_precision=0.5, dof=4, scale=2 * y.var())
    model = sb.DPMixture(component, alpha=sb.Gamma(1, 1))
    fit = sb.fit(model, y, draws=5000, random_seed=1, progressbar=False)
    counts = fit.idata["posterior"]["n_clusters"].to_numpy()
    error = np.hypot(0.06, counts.std() / np.sqrt(effective_size(counts, "mean")))
    mean, sd = counts.mean(), counts.std()
    yield "Galaxies: mean clusters", "5.61 ± 0.06", f"{mean:.2f}", abs(mean - 5.61) < 3 * error
    yield "Galaxies: sd of clusters", "2.12", f"{sd:.2f}", abs(sd - 2.12) < 3 * error

    published = pd.read_csv(folder / "ref_galaxies_dp_wade_coclustering.csv").to_numpy()
    gap = np.abs(fit.coclustering().to_numpy() - published).max()
    yield "Galaxies: largest co-clustering gap", "under 0.05", f"{gap:.3f}", gap < 0.05

    curve = pd.read_csv(folder / "ref_galaxies_dp_wade_density.csv")
    gaps = np.abs(fit.density(curve["x"])["mean"].to_numpy() - curve["fx"])
    distance = np.trapezoid(gaps, curve["x"]) / 2
    yield "Galaxies: density, total variation", "under 0.02", f"{distance:.3f}", distance < 0.02


def posteriordb(folder: Path) -> Iterator[Row]:
    """``low_dim_gauss_mix``, with weak conjugate priors in place of its own."""
    y = pd.read_csv(folder / "posteriordb_low_dim_gauss_mix.csv")["y"]
    component = sb.Gaussian(mean=0, mean_precision=0.25, dof=1, scale=1)
    fit = sb.fit(sb.FiniteMixture(2, component, alpha=10), y, random_seed=1, progressbar=False)
    posterior = fit.idata["posterior"]
    mean, sd = (
        posterior["mean"].to_numpy()[..., 0],
        np.sqrt(posterior["covariance"].values[..., 0, 0]),
    )
    draws = {
        "mu[1]": mean[..., 0],
        "mu[2]": mean[..., 1],
        "sigma[1]": sd[..., 0],
        "sigma[2]": sd[..., 1],
        "theta": posterior["weights"].to_numpy()[..., 0],
    }
    for name, known in pd.read_csv(
        folder / "ref_posteriordb.csv", index_col="parameter"
    ).iterrows():
        found, spread = draws[name].mean(), draws[name].std()
        close = abs(found - known["mean"]) < known["sd"] / 4 and abs(spread / known["sd"] - 1) < 0.1
        expected = f"{known['mean']:.3f} (sd {known['sd']:.3f})"
        yield f"posteriordb: {name}", expected, f"{found:.3f} (sd {spread:.3f})", close


def penguins() -> Iterator[Row]:
    """The four measurements of the 342 complete birds, in raw units, with default settings."""
    birds = sb.datasets.penguins().dropna(subset="body_mass_g")
    table = birds[["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]]
    fits = (sb.fit(sb.DPMixture(), table, random_seed=seed, progressbar=False) for seed in range(5))
    worst = min(adjusted_rand_score(birds["species"], fit.labels) for fit in fits)
    yield "Penguins: worst ARI of five seeds", "at least 0.9", f"{worst:.3f}", worst >= 0.9


def checks(data_folder: str | Path) -> Iterator[Row]:
    """Yield (case, expected, found, passed) for each published or known result."""
    yield from galaxies(Path(data_folder))
    yield from posteriordb(Path(data_folder))
    yield from penguins()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="the folder of real data and references")
    failures = 0
    for case, expected, found, passed in checks(parser.parse_args().data):
        print(
            f"{'ok    ' if passed else 'FAILED'} {case}: {found}, expected {expected}", flush=True
        )
        failures += not passed
    raise SystemExit(failures > 0)
