from streamlin.kernel.outcomes import *  # noqa: F403
