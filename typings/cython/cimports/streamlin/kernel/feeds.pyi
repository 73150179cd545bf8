from streamlin.kernel.feeds import *  # noqa: F403
