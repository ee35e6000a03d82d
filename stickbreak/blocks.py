"""The PyMC building blocks behind stickbreak's models, for use in models of your own.

Each is called inside ``with pm.Model():``, and supports prior and posterior predictive sampling.
"""

from stickbreak.models.sparse_block import sparse_dirichlet_multinomial
from stickbreak.models.stick_block import log_stick_breaking
from stickbreak.processes.dirichlet_block import log_dirichlet, log_multinomial

__all__ = ["log_dirichlet", "log_multinomial", "log_stick_breaking", "sparse_dirichlet_multinomial"]
