from streamlin.kernel.grid cimport Grid
from streamlin.kernel.outcomes cimport Outcomes
