from streamlin.kernel.losses import *  # noqa: F403
