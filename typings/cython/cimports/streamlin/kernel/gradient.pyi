from streamlin.kernel.gradient import *  # noqa: F403
