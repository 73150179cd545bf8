from streamlin.kernel.learner import *  # noqa: F403
