from streamlin.kernel.join_steps import *  # noqa: F403
