from streamlin.kernel.auto_blend import *  # noqa: F403
