# The public names. Each loads on first use, from the module given here.

from . import analyses as analyses
from . import models as models
from . import ops as ops
from .analyses.export import load as load
from .analyses.export import save as save
from .models.components import LatticePrior as LatticePrior
from .models.components import Mapping as Mapping
from .models.components import Mixture as Mixture
from .models.components import ReportNoise as ReportNoise
from .models.components import Shape as Shape
from .models.convergence import ConvergenceWarning as ConvergenceWarning
from .models.distributions import Choices as Choices
from .models.distributions import Responses as Responses
from .models.estimation import EstimationModel as EstimationModel
from .models.least_squares import fit_two_tone_least_squares as fit_two_tone_least_squares
from .models.observer import Observer as Observer
from .models.parameters import Param as Param
from .models.reading import read_trials as read_trials
from .models.two_tone import TwoToneObserver as TwoToneObserver
from .analyses.tables import summary as summary
from .analyses.tables import tidy_draws as tidy_draws
from .analyses.tables import prior_table as prior_table
from .analyses.example import example_trials as example_trials
from .models.files import write_table as write_table
