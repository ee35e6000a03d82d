"""What a saved fit must still say when a later version opens it."""

from support.cases import COUNTS, COVARIATES


def findings(fit):
    """Return a few numbers from each array of a fit, and its predictions for its own rows."""
    found = {
        f"{node.name}/{name}": values.to_numpy().ravel()[-3:].tolist()
        for node in fit.idata.subtree
        for name, values in node.data_vars.items()
        if values.dtype.kind in "iuf"
    }
    if getattr(fit.model, "formula", None):
        predicted = fit.predict(COUNTS, covariates=COVARIATES)
    else:
        predicted = fit.predict(fit.data)
    return found | {"predicted": predicted.iloc[0].tolist()}
