from .api import generate as generate
from .api import learn as learn
from .api import read as read
from .data.reader import open_sections as open_sections
from .data.reader import open_survey as open_survey
from .data.survey import Survey as Survey
