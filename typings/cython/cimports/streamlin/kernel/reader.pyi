from streamlin.kernel.reader import *  # noqa: F403
