from .api import generate as generate
from .api import learn as learn
from .api import read as read
from .data.load_curve import Curve as Curve
from .data.load_curve import read_curve as read_curve
from .processing.areas import measure as measure
from .processing.curve_stages import divide as divide
from .synthetic.experiment import generated_test as generated_test
