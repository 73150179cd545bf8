from streamlin.kernel.grid import *  # noqa: F403
