from streamlin.kernel.auto_terms import *  # noqa: F403
