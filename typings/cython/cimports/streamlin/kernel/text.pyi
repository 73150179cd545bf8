from streamlin.kernel.text import *  # noqa: F403
