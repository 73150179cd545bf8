from streamlin.kernel.tally import *  # noqa: F403
