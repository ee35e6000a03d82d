from . import blocks as blocks
from . import datasets as datasets
from . import processes as processes
from . import sklearn as sklearn
from . import widgets as widgets
from .components.categorical import Categorical as Categorical
from .components.gaussian import Gaussian as Gaussian
from .components.multinomial import Multinomial as Multinomial
from .components.overdispersed import OverdispersedMultinomial as OverdispersedMultinomial
from .components.poisson import Poisson as Poisson
from .data.corpus import Corpus as Corpus
from .data.counts import Counts as Counts
from .data.files import read_table as read_table
from .data.stream import StreamedCorpus as StreamedCorpus
from .diagnostics.relabel import relabel as relabel
from .diagnostics.report import Check as Check
from .errors import CheckWarning as CheckWarning
from .errors import InputError as InputError
from .models.dirichlet_multinomial import DirichletMultinomial as DirichletMultinomial
from .models.hdp import HDP as HDP
from .models.hierarchical import (
    HierarchicalDirichletMultinomial as HierarchicalDirichletMultinomial,
)
from .models.lda import LDA as LDA
from .models.mixture import DPMixture as DPMixture
from .models.mixture import FiniteMixture as FiniteMixture
from .processes.priors import Gamma as Gamma
from .results.base import Fit as Fit
from .results.storage import load as load
from .workflow.calibration import calibrate as calibrate
from .workflow.checking import check as check
from .workflow.compare import compare as compare
from .workflow.fitting import fit as fit
from .workflow.fitting import resume as resume
from .workflow.priors import prior_predictive as prior_predictive
from .workflow.priors import sensitivity as sensitivity
