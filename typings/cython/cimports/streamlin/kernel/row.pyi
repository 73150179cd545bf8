from streamlin.kernel.row import *  # noqa: F403
